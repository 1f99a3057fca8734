"""Trials on the stepper, outside any worker."""

from experiments.decoding import stepper
from experiments.decoding.method import MAIN, Method
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.trial import Asked, Request
from experiments.errors import TrialError
from experiments.methods.selection import method_of

ASKED = Asked(retold=lambda text: list(text.encode()))


def request_for(settings, prompt, seed, capacity=60, asked=ASKED, **more):
    parsed = DecodingSettings.parse(settings)
    return Request(method_of(parsed), parsed, list(prompt), seed, capacity, asked, **more)


def together(context, trials, width=32, **more):
    found = {}
    requests = [
        request_for(*trial, ended=lambda ending, place=place: found.update({place: ending}), **more)
        for place, trial in enumerate(trials)
    ]
    stepper.generate_together({MAIN: context}, requests, width, Watcher())
    return [found[place] for place in range(len(trials))]


def alone(context, settings, prompt, seed, watcher=None, others=None, **more):
    request = request_for(settings, prompt, seed, roles={name: name for name in others or ()}, **more)
    try:
        return stepper.generate({MAIN: context, **(others or {})}, request, watcher or Watcher())
    except TrialError as error:
        return error


def as_method(decode):
    """A method that is in no registry, from `async def decode(self, branch)`."""

    class _Tried(Method):
        pass

    _Tried.decode = decode
    return _Tried()

from experiments.decoding.method import MAIN
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.stepper import generate
from experiments.decoding.trial import Request
from experiments.engine.context import Context
from experiments.methods.beam.method import Beam


def context_for(model, prompt_length, settings, **options):
    width = settings.beam_width
    cells = prompt_length + width * settings.max_tokens
    return Context(model, cells=cells, sequences=width, **options)


def search(model, prompt, seed=0, watcher=None, capacity=1 << 20, **settings):
    settings, tokens = DecodingSettings.parse(settings), model.tokenize(prompt)
    with context_for(model, len(tokens), settings) as context:
        # Built here, since a width of 1 would select plain decoding.
        method = Beam(**{name: getattr(settings, name) for name in Beam.model_fields})
        return generate(
            {MAIN: context}, Request(method, settings, tokens, seed, capacity), watcher or Watcher()
        )

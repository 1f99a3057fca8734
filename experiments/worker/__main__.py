"""The worker's loop: one request, one answer."""

import traceback
from collections.abc import Callable
from typing import Any

from experiments.decoding.records import Cancelled
from experiments.errors import EXPECTED, InputError, TrialError, one_line
from experiments.worker import messages
from experiments.worker.channel import Channel


def main() -> None:
    channel = Channel()
    # After the channel has taken standard output, in case a library prints as it loads.
    from experiments.worker import probes, trials
    from experiments.worker.resources import Resources

    handlers: dict[type, Callable[[Resources, Any], Any]] = {
        messages.Check: trials.check,
        messages.WarmUp: trials.warm_up,
        messages.Generate: trials.generate_one,
        messages.GenerateBatch: trials.generate_many,
        messages.Inspect: probes.inspect,
        messages.Pieces: probes.pieces,
        messages.TopLogprobs: probes.top_logprobs,
        messages.MeasureDrift: probes.drift,
        messages.Judge: probes.judge,
    }
    resources = Resources(channel)
    while True:
        request = channel.next_request()
        try:
            answer = messages.Answer(handlers[type(request)](resources, request))
        except Cancelled:
            answer = messages.Answer(error=Cancelled())
        except InputError as error:
            answer = messages.Answer(error=InputError(str(error)))
        except Exception as error:
            if not isinstance(error, EXPECTED):
                traceback.print_exc()
            answer = messages.Answer(error=TrialError(one_line(error)))
        resources.pinner.release()
        channel.send(answer)


if __name__ == "__main__":
    main()

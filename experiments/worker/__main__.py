"""The worker's loop: one request, one answer."""

from collections.abc import Callable
from typing import Any

from experiments.children.channel import Channel
from experiments.plugin_transfer import unpack_all
from experiments.plugins import Key
from experiments.registry import holding
from experiments.worker import messages


def main() -> None:
    channel = Channel()
    # After the channel has taken standard output, in case a library prints as it loads.
    from experiments.worker import groups, judge, likelihood, probes, trials
    from experiments.worker.resources import Resources

    handlers: dict[type, Callable[[Resources, Any], Any]] = {
        messages.Check: trials.check,
        messages.CheckTexts: likelihood.check,
        messages.ScoreTexts: likelihood.score_texts,
        messages.Render: probes.render,
        messages.WarmUp: trials.warm_up,
        messages.Generate: trials.generate_one,
        messages.GenerateGroup: groups.generate_group,
        messages.Inspect: probes.inspect,
        messages.Pieces: probes.pieces,
        messages.DetailTokens: probes.detail_tokens,
        messages.ScoreTokens: probes.score_tokens,
        messages.MeasureDrift: probes.drift,
        messages.Judge: judge.perplexity,
        messages.Rate: judge.rate,
    }
    resources = Resources(channel)
    plugged_in: dict[Key, type] = {}

    def handle(request: object) -> Any:
        nonlocal plugged_in
        if isinstance(request, messages.UsePlugins):
            plugged_in = unpack_all(request.classes)
            return None
        try:
            with holding(plugged_in):
                return handlers[type(request)](resources, request)
        finally:
            resources.pinner.release()

    channel.serve(handle)


if __name__ == "__main__":
    main()

from experiments.decoding.beams.generation import cells_needed, generate_beams
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context


def context_for(model, prompt_length, settings, **options):
    width = settings.beam_width
    cells = cells_needed(prompt_length, settings.max_tokens, width)
    return Context(model, cells=cells, sequences=width, **options)


def search(model, prompt, seed=0, watcher=None, capacity=1 << 20, **settings):
    settings, tokens = DecodingSettings.parse(settings), model.tokenize(prompt)
    with context_for(model, len(tokens), settings) as context:
        return generate_beams(context, settings, tokens, seed, watcher or Watcher(), capacity)

"""A user's plug-ins, as the first release took them. Their names are ones that later releases use too."""

from workbench import Metric, Sampler, setting


class TopH(Sampler):
    """Favour the letter h."""

    bonus: float = setting(2.0, "Added to its logit.")

    def apply(self, candidates, step):
        return candidates.with_logits(candidates.logits + self.bonus * (candidates.ids == ord("h")))


class Kl(Metric):
    name = "kl"
    definition = "How often k and l occur."
    better = "higher"

    def score(self, output):
        return output.text.count("k") + output.text.count("l")


class Answer(Metric):
    name = "answer"
    definition = "The answer to everything, plus the output's different characters."
    better = "higher"

    def score(self, output):
        return 42 + len(set(output.text))


class Choice(Metric):
    name = "choice"
    definition = "The code of the first character."
    better = "neither"

    def score(self, output):
        return ord(output.text[0])

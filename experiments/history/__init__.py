"""Stored work: experiments, their results, bundles and votes."""

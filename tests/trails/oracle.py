"""A slow reference implementation of trail mining and prediction, in exact fractions."""

from collections import Counter
from fractions import Fraction
from math import log

EXIT = "(exit)"


def count_occurrences(route, trail):
    route = (*route, EXIT)
    return sum(route[start : start + len(trail)] == trail for start in range(len(route)))


class ReferenceModel:
    def __init__(self, routes, order=1, entry_weight=0, exits=False):
        self.routes, self.entry_weight = routes, Fraction(entry_weight)
        self.pages = sorted({page for route in routes for page in route})
        self.next_pages = [*self.pages, EXIT] if exits else self.pages
        self.ngram_counts = Counter(
            (*route, EXIT)[start:end]
            for route in routes
            for start in range(len(route) + 1)
            for end in range(start + 1, len(route) + 2)
        )
        if order == "cloned":
            self.states = self.find_cloned_states()
        else:
            self.states = {ngram for ngram in self.ngram_counts if len(ngram) <= int(order) and ngram[-1] != EXIT}

    def find_cloned_states(self):
        """Return the single pages, each n-gram after which a page's rate differs significantly, and their prefixes."""
        counts = self.ngram_counts
        candidates = [ngram for ngram in counts if 3 <= len(ngram) <= 6]
        states = {(page,) for page in self.pages}
        for ngram in candidates:
            sample = [counts[ngram], counts[ngram[:-1]] - counts[ngram]]
            totals = [counts[ngram[1:]], counts[ngram[1:-1]] - counts[ngram[1:]]]
            table = [sample, [totals[0] - sample[0], totals[1] - sample[1]]]
            cells = [(row[column], sum(row) * totals[column] / sum(totals)) for row in table for column in (0, 1)]
            log_ratio = sum(actual * log(actual / expected) for actual, expected in cells if actual)
            if log_ratio > log(2 * len(candidates) / 0.05):
                states |= {ngram[:length] for length in range(1, len(ngram))}
        return states

    def find_suffix_states(self, trail):
        """Return the states that are suffixes of `trail`, shortest first."""
        return [trail[-length:] for length in range(1, len(trail) + 1) if trail[-length:] in self.states]

    def predict_next_page(self, route, site_pages):
        """Apply Witten–Bell smoothing on top of the add-one unigram distribution of next pages."""
        outcomes = [*site_pages, EXIT]
        unigrams = {page: 1 + sum(self.ngram_counts[source, page] for source in self.pages) for page in outcomes}
        probabilities = {page: Fraction(unigrams[page], sum(unigrams.values())) for page in outcomes}
        for state in self.find_suffix_states(tuple(route)):
            counts = {page: self.ngram_counts[(*state, page)] for page in outcomes}
            out_degree = sum(count > 0 for count in counts.values())
            probabilities = {
                page: (counts[page] + out_degree * probabilities[page]) / (self.ngram_counts[state] + out_degree)
                for page in outcomes
            }
        return probabilities

    def compute_initial_probability(self, page):
        view_share = Fraction(self.ngram_counts[page,], sum(map(len, self.routes)))
        entry_share = Fraction(sum(route[0] == page for route in self.routes), len(self.routes))
        return (1 - self.entry_weight) * view_share + self.entry_weight * entry_share

    def compute_transitions(self, trail):
        if trail[-1] == EXIT:
            return {}
        state = self.find_suffix_states(trail)[-1]
        counts = {page: self.ngram_counts[(*state, page)] for page in self.next_pages}
        return {page: Fraction(count, self.ngram_counts[state]) for page, count in counts.items() if count}

    def search_trails(self, support, confidence, separate=False):
        """Return the probability of each maximal trail, and the operation count."""
        support, confidence = Fraction(support), Fraction(confidence)
        trails, operation_count = {}, len(self.pages)
        initial_probabilities = {page: self.compute_initial_probability(page) for page in self.pages}
        start_threshold = support if separate else support * confidence
        stack = [((page,), value) for page, value in initial_probabilities.items() if value > start_threshold]
        while stack:
            trail, probability = stack.pop()
            threshold = initial_probabilities[trail[0]] * confidence if separate else start_threshold
            transitions = self.compute_transitions(trail)
            operation_count += len(transitions)
            children = [
                ((*trail, page), probability * factor)
                for page, factor in transitions.items()
                if probability * factor > threshold
            ]
            stack += children
            if not children:
                trails[trail] = probability
        return trails, operation_count

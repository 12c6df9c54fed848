"""A file of sequences: its rules, how well they predict, and the scores of new sequences."""

from hornbook.analysis.sequences.reading import Corpus, Notation, read_sequences
from hornbook.analysis.sequences.scoring import Scores, score_sequences
from hornbook.analysis.sequences.study import Study, study_sequences

__all__ = [
    "Corpus",
    "Notation",
    "Scores",
    "Study",
    "read_sequences",
    "score_sequences",
    "study_sequences",
]

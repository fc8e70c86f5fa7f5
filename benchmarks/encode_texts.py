"""Time of counting the words of 20,000 film reviews, beside scikit-learn's TfidfVectorizer on the same runs of words.

DENSA_DATA=... python benchmarks/encode_texts.py
"""

import os
import time
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer

import densa
from densa.encoding.text.encoder import TextEncoder


def main() -> None:
    texts = densa.read(Path(os.environ["DENSA_DATA"], "imdb", "train_imdb.txt.gz"), labelled=False).X
    encoders = {
        "densa, default": TextEncoder(),
        "densa, words and pairs": TextEncoder(ngrams=2, max_features=10**7),
        "scikit-learn, words and pairs": TfidfVectorizer(ngram_range=(1, 2), min_df=2),
    }
    for name, encoder in encoders.items():
        encoder.fit_transform(texts[:20])
        start = time.perf_counter()
        matrix = encoder.fit_transform(texts)
        print(f"{name}: {time.perf_counter() - start:.2f} s, {matrix.shape[1]:,} columns, {matrix.nnz:,} entries")


if __name__ == "__main__":
    main()

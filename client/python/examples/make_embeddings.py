"""Writes embeddings.npy, the demo's sample: a row of 384 floats for each line of sentences.txt.

    pip install sentence-transformers && python make_embeddings.py

The sentences are model-written. The embeddings come from all-MiniLM-L6-v2, by the Sentence
Transformers project (Apache-2.0): https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2
"""

from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

folder = Path(__file__).parent
sentences = (folder / "sentences.txt").read_text(encoding="utf-8").splitlines()
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
np.save(folder / "embeddings.npy", model.encode(sentences))

"""aeon's MiniRocket, for peers.py. It runs as a program of its own, as aeon needs an older numba."""

import json
import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

arrays = np.load(sys.argv[1])
train, labels, test = arrays["train"], arrays["labels"], arrays["test"]
MiniRocketClassifier().fit(train[:4], np.arange(4) % 2).predict(test[:2])  # compiles
started = time.process_time()
classifier = MiniRocketClassifier(random_state=0).fit(train, labels)
trained = time.process_time()
guesses = classifier.predict(test).tolist()
print(
    json.dumps(
        {"guesses": guesses, "training_s": trained - started, "guessing_s": time.process_time() - trained}
    )
)

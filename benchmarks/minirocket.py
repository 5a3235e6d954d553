"""aeon's MiniRocket, for accuracy.py. It runs as a program of its own, as aeon needs an older numba."""

import json
import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

arrays = np.load(sys.argv[1])
classifier = MiniRocketClassifier(random_state=0).fit(arrays["train"], arrays["labels"])
classifier.predict(arrays["test"][:2])
started = time.process_time()
guesses = classifier.predict(arrays["test"])
print(json.dumps({"guesses": guesses.tolist(), "seconds": time.process_time() - started}))

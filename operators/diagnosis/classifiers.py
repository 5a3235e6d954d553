"""Class probabilities from the arrays of a trained forest, network or linear discriminant."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ...schemas.model import Forest, Linear, Matrix, Network
from .kernel import kernel
from .products import products

Indexes = NDArray[np.int32]


def probabilities(classifier: Forest | Network | Linear, inputs: Matrix) -> Matrix:
    """Inputs are the features' levels, then the prototypes' margins. A network reads only the levels."""
    if isinstance(classifier, Forest):
        f = classifier
        return _vote(inputs, f.roots, f.columns, f.thresholds, f.links, f.leaves)
    if isinstance(classifier, Linear):
        return softmax(_layer(inputs, classifier.weights, classifier.bias), axis=1)
    hidden = np.tanh(_layer(inputs, classifier.hidden_weights, classifier.hidden_bias))
    return softmax(_layer(hidden, classifier.output_weights, classifier.output_bias), axis=1)


def _layer(inputs: Matrix, weights: Matrix, bias: Matrix) -> Matrix:
    """It reads as many of the first inputs as it has weights for."""
    return products(np.ascontiguousarray(inputs), np.ascontiguousarray(weights.T)) + bias


@kernel
def _vote(
    inputs: Matrix, roots: Indexes, columns: Indexes, thresholds: Matrix, links: Indexes, leaves: Matrix
) -> Matrix:
    votes = np.zeros((len(inputs), leaves.shape[1]), np.float32)
    share = np.float32(1 / len(roots))
    walks, ends = np.empty(len(roots), np.int32), np.empty(len(roots), np.int32)
    for i in range(len(inputs)):
        # All trees step down together and without branches, so that their memory reads overlap.
        walking, ended = len(roots), 0
        for t in range(walking):
            walks[t] = roots[t]
        while walking:
            for t in range(walking):
                node = np.uint32(walks[t])
                walks[t] = links[node, np.uint32(inputs[i, np.uint32(columns[node])] > thresholds[node])]
            still = 0
            for t in range(walking):
                link = walks[t]
                walks[np.uint32(still)] = ends[np.uint32(ended)] = link
                still += link >= 0
                ended += link < 0
            walking = still
        for t in range(len(roots)):
            leaf = np.uint32(~ends[t])
            for c in range(leaves.shape[1]):
                votes[i, c] += leaves[leaf, c]
        for c in range(leaves.shape[1]):
            votes[i, c] *= share
    return votes

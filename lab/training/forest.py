"""Random forests: scikit-learn grows them, and the model keeps their arrays."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from ...common.progress import OnProgress
from ...schemas.model import Forest, Matrix

TREES = 100
_TREES_A_STEP = 20


def grow(
    inputs: Matrix, y: NDArray[np.intp], seed: int, progress: OnProgress, leaf: int = 1
) -> RandomForestClassifier:
    """Unpruned Gini trees on bootstrap samples, with √inputs tried at each split."""
    forest = RandomForestClassifier(min_samples_leaf=leaf, random_state=seed, warm_start=True, n_jobs=-1)
    for trees in range(_TREES_A_STEP, TREES + 1, _TREES_A_STEP):
        progress("Growing the forest", (trees - _TREES_A_STEP) / TREES)
        forest.set_params(n_estimators=trees).fit(inputs, y)
    return forest


def export(forest: RandomForestClassifier | ExtraTreesClassifier, columns: NDArray[np.intp]) -> Forest:
    """The same probabilities from flat arrays. `columns` says where each of the forest's inputs stands."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    children = np.vstack(
        [np.c_[t.children_left, t.children_right] + s for t, s in zip(trees, starts, strict=True)]
    )
    is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
    values = np.vstack([tree.value[tree.children_left < 0, 0].astype(np.float32) for tree in trees])
    # Most leaves are pure, so few differ.
    _, firsts, leaf_of = np.unique(
        values.view(f"V{values[0].nbytes}")[:, 0], return_index=True, return_inverse=True
    )

    kept = ~is_leaf
    kept[starts] = True  # a tree that is a single leaf gets a root whose links both lead to it
    renumbered = np.cumsum(kept) - 1
    links = renumbered.copy()
    links[is_leaf] = ~leaf_of
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]

    exact = np.concatenate([tree.threshold for tree in trees])[kept]
    rounded = exact.astype(np.float32)
    return Forest(
        roots=renumbered[starts].astype(np.int32),
        columns=columns[np.concatenate([tree.feature.clip(0) for tree in trees])[kept]].astype(np.int32),
        # Rounded down, a threshold splits float32 inputs exactly as it did.
        thresholds=np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
        links=links[children[kept]].astype(np.int32),
        leaves=values[firsts],
    )

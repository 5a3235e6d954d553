"""The first paper's three networks, for peers.py. It runs as a program of its own, in a Python with PyTorch.

As in the paper, they read its features and not the signal, for 200, 200 and 30 epochs. It gives no channel
counts, batch size or learning rate, so those are usual ones, and nothing is tuned.
"""

import json
import sys
import time

import numpy as np
import torch
from torch import nn

BATCH = 64
PER_MODE = 7  # features


def cnn(width, classes):
    layers = [nn.Unflatten(1, (1, width))]
    for given, made in (1, 16), (16, 32):
        layers += [nn.Conv1d(given, made, 5, padding=2), nn.ReLU(), nn.MaxPool1d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (width // 4), classes))


class Lstm(nn.Module):
    """It steps through the modes, and last takes the features of the whole signal."""

    def __init__(self, width, classes):
        super().__init__()
        self.padding = -width % PER_MODE
        self.lstm, self.out = nn.LSTM(PER_MODE, 64, 2, batch_first=True), nn.Linear(64, classes)

    def forward(self, x):
        steps = nn.functional.pad(x, (0, self.padding)).view(len(x), -1, PER_MODE)
        return self.out(self.lstm(steps)[0][:, -1])


def convolution(given, made, size, stride):
    return nn.Sequential(nn.Conv1d(given, made, size, stride, size // 2, bias=False), nn.BatchNorm1d(made))


class Block(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        stride = made // given
        self.path = nn.Sequential(
            convolution(given, made, 3, stride), nn.ReLU(), convolution(made, made, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else convolution(given, made, 1, stride)

    def forward(self, x):
        return torch.relu(self.path(x) + self.shortcut(x))


def resnet18(width, classes):
    stem = [nn.Unflatten(1, (1, width)), convolution(1, 64, 7, 2), nn.ReLU(), nn.MaxPool1d(3, 2, 1)]
    sizes = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = map(Block, sizes, sizes[1:])
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(512, classes))


NETWORKS = {"1D CNN": (cnn, 200), "LSTM": (Lstm, 200), "ResNet-18": (resnet18, 30)}

if __name__ == "__main__":
    arrays, (make, epochs) = np.load(sys.argv[1]), NETWORKS[sys.argv[2]]
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    classes, y = np.unique(arrays["labels"], return_inverse=True)
    mean, deviation = arrays["train"].mean(axis=0), arrays["train"].std(axis=0) + 1e-6
    train, test = (torch.tensor((arrays[part] - mean) / deviation) for part in ("train", "test"))
    network, y = make(train.shape[1], len(classes)), torch.tensor(y)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    started = time.process_time()
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).tensor_split(len(y) // BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(train[batch]), y[batch]).backward()
            optimizer.step()
    training_s = time.process_time() - started
    with torch.no_grad():
        guesses = classes[network.eval()(test).argmax(dim=1).numpy()]
    print(json.dumps({"guesses": guesses.tolist(), "training_s": training_s}))

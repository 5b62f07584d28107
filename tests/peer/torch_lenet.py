"""LeNet in PyTorch, with the parameter names that mantissa uses."""

import torch
from torch import nn
from torch.nn import functional


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(400, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for conv in (self.conv1, self.conv2):
            x = functional.max_pool2d(conv(x).relu_(), 2)
        x = x.flatten(1)
        for fc in (self.fc1, self.fc2):
            x = fc(x).relu_()
        return self.fc3(x)

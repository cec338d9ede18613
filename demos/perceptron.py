"""One perceptron, forward and backward, drawn with every value and gradient."""

import nn
from autograd import Value, draw
from demos.output import make_output_path


def main():
    x1, x2 = Value(2.0, name="x1"), Value(-1.0, name="x2")
    w1, w2, b = Value(0.5, name="w1"), Value(1.5, name="w2"), Value(1.0, name="b")

    z = w1 * x1 + w2 * x2 + b
    y = nn.sigmoid(z)
    z.name, y.name = "z", "y"
    y.backward()

    print(f"y = sigmoid(w1·x1 + w2·x2 + b) = {y:.4f}")
    for leaf in (w1, w2, b, x1, x2):
        print(f"  {leaf.name:>2} = {leaf:4.1f}   ∂y/∂{leaf.name:<2} = {leaf.grad:7.4f}")
    draw(y).save(make_output_path("perceptron.svg"))
    return w1.grad, w2.grad, b.grad


if __name__ == "__main__":
    main()

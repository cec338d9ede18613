"""Generate the source text of random Python functions of three floats.

Constants are multiples of 1/4 and most operators are exact on those, so that ties occur and are
decided alike in every evaluation order.
"""

from __future__ import annotations

import random

PRELUDE = """\
import math

TABLE = [0.5, -1.0, 2.0, 0.25, 1.5]
ROWS = [[1.0, 2.0], [-0.5, 0.25], [3.0, -1.0]]
RATES = {0: 1.0, 1: -2.0, 3: 0.5}
SERIES = [(7 * k % 11 - 5) / 4 for k in range(48)]

def clamp(x):
    if x > 4:
        return 4.0
    return -4.0 if x < -4 else x

def checked(x):
    if x < -1.5:
        raise ValueError(f"{x:.2f} is too small")
    return x

def bump(items, x):
    if x > 0:
        items[0] += x
"""
PARAMETERS = ("a", "b", "c")
EXCEPTIONS = ("ValueError", "IndexError", "KeyError", "ZeroDivisionError", "AssertionError")


class SourceGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers, self.lists, self.closures = [*PARAMETERS, "u", "v"], ["p", "q"], []
        self.counters, self.loop_depth, self.name_count = [], 0, 0

    def generate_function(self, name):
        alias = self.rng.choice(["p", "p", "[c, 1.0, a]"])
        lines = ["u, v = 0.5, a - b", "p = [a, b, 1.0]", f"q = {alias}"]
        if self.rng.random() < 0.3:
            lines += self.generate_closure()
        lines += self.generate_block(3, self.rng.randint(2, 4))
        lines.append(f"return {self.generate_number(1)} + u - 2 * v + p[0] + 3 * q[-1]")
        return "\n".join([f"def {name}(a, b, c):", *indent(lines), ""])

    def choose(self, *weighted_options):
        weights, options = zip(*weighted_options)
        return self.rng.choices(options, weights)[0]()

    def make_name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def generate_atom(self):
        return self.choose(
            (6, lambda: self.rng.choice(self.numbers + self.counters)),
            (2, lambda: str(self.rng.randint(-8, 8) / 4)),
            (1, lambda: f"{self.rng.choice(self.lists)}[{self.rng.randint(-3, 2)}]"),
        )

    def generate_number(self, depth=2):
        if not depth:
            return self.generate_atom()
        rng = self.rng

        def x():
            return self.generate_number(depth - 1)

        def test():
            return self.generate_condition(depth - 1)

        def index():
            return f"{rng.choice(['int', 'round', 'math.floor'])}({x()})"

        items = rng.choice(self.lists)
        return self.choose(
            (5, self.generate_atom),
            (6, lambda: f"({x()} {rng.choice('+-')} {x()})"),
            (2, lambda: f"clamp({x()} * {x()})"),
            (3, lambda: f"({x()} if {test()} else {x()})"),
            (2, lambda: f"{rng.choice(['max', 'min'])}({x()}, {x()})"),
            (1, lambda: f"{rng.choice(['max', 'min', 'sum'])}({items})"),
            (1, lambda: f"({x()} {rng.choice(['and', 'or'])} {x()})"),
            (1, lambda: f"{rng.choice(['abs', 'float', 'checked'])}({x()})"),
            (1, lambda: f"({x()} {rng.choice(['%', '//'])} {rng.choice([2, 0.75, -3])})"),
            (1, lambda: f"{rng.choice(['TABLE', items])}[{index()}]"),
            (0.5, lambda: f"ROWS[{index()} % 3][{rng.randint(0, 1)}]"),
            (0.5, lambda: f"RATES[{index()}]"),
            (0.5, lambda: f"RATES.get({x()}, {x()})"),
            (0.5, lambda: f"math.{rng.choice(['sqrt', 'log', 'tanh'])}({x()})"),
            (0.5, lambda: f"sum(t * {x()} for t in {items} if t > {x()})"),
            (0.3, lambda: f"len([t for t in {items} if t <= {x()}])"),
            (0.3, lambda: f"sorted({items})[1]"),
            (2 * bool(self.closures), lambda: f"{rng.choice(self.closures)}({x()})"),
        )

    def generate_condition(self, depth=1):
        rng = self.rng

        def x():
            return self.generate_number(depth and rng.randint(0, 1))

        def test():
            return self.generate_condition(depth - 1)

        comparison = rng.choice(["<", "<=", ">", ">=", ">", "<", "==", "!="])
        items = rng.choice(self.lists)
        return self.choose(
            (8, lambda: f"{x()} {comparison} {x()}"),
            (1, lambda: f"{x()} < {x()} <= {x()}"),
            (1, lambda: f"{x()} {rng.choice(['in', 'not in'])} {{0, 1, -0.5}}"),
            (0.5, lambda: f"{rng.choice(['any', 'all'])}(t > {x()} for t in {items})"),
            (0.3, lambda: f"isinstance({rng.choice(PARAMETERS)}, (int, float))"),
            (3 * bool(depth), lambda: f"({test()} {rng.choice(['and', 'or'])} {test()})"),
            (1 * bool(depth), lambda: f"not {test()}"),
        )

    def generate_block(self, depth, count=None):
        count = count or self.rng.randint(1, 2)
        return [line for _ in range(count) for line in self.generate_statement(depth)]

    def generate_statement(self, depth):
        rng, x, test = self.rng, self.generate_number, self.generate_condition
        variable, items = rng.choice(self.numbers), rng.choice(self.lists)
        in_loop = bool(self.loop_depth)
        return self.choose(
            (5, lambda: [f"{variable} = {x()}"]),
            (3, lambda: [f"{variable} {rng.choice('+-')}= {x(1)}"]),
            (1, lambda: [f"u, v = v, {x(1)}"]),
            (2, lambda: [f"{items}[{rng.randint(-1, 2)}] {rng.choice(['=', '+='])} {x(1)}"]),
            (0.5, lambda: [f"{items}[int({x(1)}) % 3] = {x(1)}"]),
            (0.5, lambda: [f"bump({items}, {x(1)})"]),
            (0.5, lambda: [f"{items} = [t - {x(1)} if t > 0 else t for t in {items}]"]),
            (0.2, lambda: [f"q = p if {test()} else q"]),
            (1.5, lambda: [f"if {test()}:", f"    return {x()}"]),
            (0.4, lambda: [f"assert {test()} or {test()}"]),
            (0.4, lambda: [f"if {test()} and {test()}:", f"    raise {rng.choice(EXCEPTIONS)}"]),
            (3 * in_loop, lambda: [f"if {test()}:", f"    {rng.choice(['break', 'continue'])}"]),
            (5 * bool(depth), lambda: self.generate_if(depth - 1)),
            (2 * bool(depth) * (self.loop_depth < 2), lambda: self.generate_loop(depth - 1)),
            (1 * bool(depth), lambda: self.generate_try(depth - 1)),
            (0.4 * (not in_loop), self.generate_recurrence),
        )

    def generate_if(self, depth):
        lines = [f"if {self.generate_condition()}:", *indent(self.generate_block(depth))]
        if self.rng.random() < 0.3:
            lines += [f"elif {self.generate_condition()}:", *indent(self.generate_block(depth))]
        if self.rng.random() < 0.5:
            lines += ["else:", *indent(self.generate_block(depth))]
        return lines

    def generate_loop(self, depth):
        rng, counter, bound = self.rng, self.make_name("i"), self.generate_atom()
        is_long = not self.loop_depth and rng.random() < 0.3
        headers = [f"for {counter} in range(40):", f"for {counter} in SERIES:"] if is_long else [
            f"for {counter} in range({rng.randint(1, 3)}):",
            f"for {counter} in list({rng.choice(self.lists)}):",
            f"for {counter} in range(int(clamp({bound}))):",
            f"{counter} = clamp({bound})\nwhile {counter} < 3:\n    {counter} += 1.25",
            f"{counter} = 0\nwhile {counter} < 5 and {self.generate_condition()}:\n"
            f"    {counter} += 1",
        ]  # fmt: skip
        self.counters.append(counter)
        self.loop_depth += 1
        body = self.generate_block(min(depth, 1))
        self.loop_depth -= 1
        self.counters.pop()
        lines = [*rng.choice(headers).split("\n"), *indent(body)]
        if rng.random() < 0.15:
            lines += ["else:", *indent(self.generate_block(0, 1))]
        return lines

    def generate_recurrence(self):
        states, step = self.make_name("states"), self.generate_number(1)
        return [
            f"{states} = [{self.generate_atom()}]",
            "for k in range(45):",
            f"    {states}.append(clamp(0.5 * {states}[-1] + SERIES[k + 1] + {step}))",
            f"u = {states}[{self.rng.randint(0, 45)}] + {states}[-1]",
        ]

    def generate_try(self, depth):
        body = self.generate_block(depth)
        if self.rng.random() < 0.5:  # outside such a `try`, a division by 0 follows IEEE 754
            body.append(f"u = clamp({self.generate_atom()} / {self.rng.choice(self.numbers)})")
            handled = f"(ZeroDivisionError, {self.rng.choice(EXCEPTIONS)})"
        else:
            body.append(f"v = TABLE[int(checked({self.generate_atom()}) * 3)]")
            handled = self.rng.choice(["Exception", "LookupError", "ValueError"])
        lines = ["try:", *indent(body), f"except {handled}:", *indent(self.generate_block(0))]
        if self.rng.random() < 0.2:
            lines += ["else:", *indent(self.generate_block(0, 1))]
        return lines

    def generate_closure(self):
        name = self.make_name("closure")
        body = ["nonlocal u", f"if t > {self.generate_atom()}:", "    u = clamp(u + t)"]
        lines = [f"def {name}(t):", *indent([*body, f"return t - {self.generate_number(1)}"])]
        self.closures.append(name)
        return lines


def indent(lines):
    return [f"    {line}" for line in lines]

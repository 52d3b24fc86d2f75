"""Parsing a formula into candidate effects, and working out which of them need which.

formulaic parses the text. It is imported only when a formula is given.
"""

import ast
import re
from collections import Counter
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np

from .._storage import storable
from ._layout import Names

_QUOTED = re.compile(r"`([^`]*)`")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[\w.%]+""")
_DISGUISE = " (a keyword)"
_POWER_FUNCTIONS = {"np.power", "pow"}


@storable
class Part(NamedTuple):
    """One operand of an interaction: a feature as it is, or an expression of some."""

    name: str
    code: str | None  # Python in which feature j is called `_j`; None for a feature as it is
    features: list[int]


@storable
class Formula(NamedTuple):
    parts: list[Part]
    effects: list[list[int]]  # each is the product of these parts

    def names(self) -> list[str]:
        return [":".join(self.parts[i].name for i in effect) for effect in self.effects]

    def features_of(self, effect: int) -> list[int]:
        return [j for i in self.effects[effect] for j in self.parts[i].features]

    def only(self, effects: list[int]) -> "Formula":
        """Return the formula of some of the effects, without the parts that they do not use."""
        used = list(dict.fromkeys(part for effect in effects for part in self.effects[effect]))
        place = {part: i for i, part in enumerate(used)}
        renumbered = [[place[part] for part in self.effects[effect]] for effect in effects]
        return Formula([self.parts[part] for part in used], renumbered)

    def margins(self) -> dict[int, list[int]]:
        """Map each effect to the others that divide it: its margins and its lower powers."""
        powers = [_powers_of_part(part) for part in self.parts]
        products = [sum((powers[i] for i in effect), Counter[str]()) for effect in self.effects]
        users: dict[str, list[int]] = {}
        for effect, product in enumerate(products):
            users.setdefault(min(product), []).append(effect)
        return {
            effect: [
                other
                for base in product
                for other in users.get(base, [])
                if products[other] < product
            ]
            for effect, product in enumerate(products)
        }


def parse_formula(text: Any, features: Names, unlisted: list[int], fit_intercept: bool) -> Formula:
    """Parse the right-hand side of a formula, in which "." is all but the `unlisted` features."""
    position = {features[j]: j for j in range(features.count)}
    available = [name for name, j in position.items() if j not in unlisted]
    terms = _parse_terms(text, available)
    if fit_intercept and all(terms):
        raise ValueError("formula removes the intercept. Set fit_intercept=False as well.")
    parts: dict[str, Part] = {}
    for expression, is_feature in (operand for term in terms for operand in term):
        if expression not in parts:
            parts[expression] = (_feature if is_feature else _expression)(expression, position)
    place = {expression: i for i, expression in enumerate(parts)}
    effects = [[place[expression] for expression, _ in term] for term in terms if term]
    if not effects:
        raise ValueError(f"formula has no terms to choose from; got {text!r}.")
    return Formula(list(parts.values()), effects)


def canonical(name: str) -> str:
    """Spell an effect's name so that spaces, and the order of its parts, make no difference."""
    return ":".join(sorted(re.sub(r"[\s`]", "", name).replace("^", "**").split(":")))


def _parse_terms(text: Any, available: list[str]) -> list[list[tuple[str, bool]]]:
    """Return each term's operands, and whether each is a feature as it is."""
    if not isinstance(text, str):
        raise ValueError(f"formula must be a string such as 'a + b*c', or None; got {text!r}.")
    try:
        import formulaic
    except ImportError as error:
        raise ImportError("formula= needs formulaic: install the 'formula' extra.") from error
    # Python cannot parse log(yield) or C(class), so such names go in disguise.
    disguises = {name: name + _DISGUISE for name in available if iskeyword(name)}

    def disguised(token: re.Match[str]) -> str:
        name = token[0].strip("`")
        return f"`{disguises[name]}`" if name in disguises else token[0]

    names = [disguises.get(name, name) for name in available]
    try:
        parsed = formulaic.Formula.from_spec(
            _TOKEN.sub(disguised, text), context={"__formulaic_variables_available__": names}
        )
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula cannot be parsed: {error}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f"formula takes only a right-hand side, such as 'a + b', since y is passed to fit; "
            f"got {text!r}."
        )
    return [
        [
            (factor.expr.replace(_DISGUISE, ""), factor.eval_method.value == "lookup")
            for factor in term.factors
            if factor.eval_method.value != "literal"
        ]
        for term in parsed
    ]


def _feature(name: str, position: dict[str, int]) -> Part:
    if name not in position:
        raise ValueError(
            f"formula has {name!r}, which is no column of X. Put a name with spaces or signs "
            "between backticks."
        )
    return Part(name, None, [position[name]])


def _expression(text: str, position: dict[str, int]) -> Part:
    """Rewrite an expression to refer to features by number, so that no name is ever evaluated."""
    code = _QUOTED.sub(lambda match: f"Q({match[1]!r})", text)
    code = re.sub(r"""('[^']*'|"[^"]*")|\^""", lambda match: match[1] or "**", code)  # as in R
    numbering = _Numbering(position)
    tree = numbering.visit(ast.parse(code, mode="eval"))
    if not numbering.features:
        raise ValueError(f"formula has {text!r}, which uses no column of X.")
    return Part(text, ast.unparse(tree), sorted(numbering.features))


class _Numbering(ast.NodeTransformer):
    def __init__(self, position: dict[str, int]) -> None:
        self.position = position
        self.features: set[int] = set()

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._refer_to(node.id) if node.id in self.position else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)  # names from R are often like Sepal.Length
        return self._refer_to(dotted) if dotted in self.position else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._refer_to(str(node.args[0].value))
        self.generic_visit(ast.Tuple(node.args))  # not `function`: a column may be called log
        for keyword in node.keywords:
            self.generic_visit(keyword)
        return node

    def _refer_to(self, name: str) -> ast.Name:
        [feature] = _feature(name, self.position).features
        self.features.add(feature)
        return ast.Name(f"_{feature}")


def _powers_of_part(part: Part) -> Counter[str]:
    return _powers(ast.parse(part.code or f"_{part.features[0]}", mode="eval").body)


def _powers(node: ast.expr) -> Counter[str]:
    """Write an expression as a product of whole powers of others."""
    function = ast.unparse(node.func) if isinstance(node, ast.Call) else None
    operands = node.args if isinstance(node, ast.Call) else []
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
        if isinstance(node.op, ast.Mult) and not any(isinstance(o, ast.Constant) for o in operands):
            return _powers(node.left) + _powers(node.right)
        function = "pow" if isinstance(node.op, ast.Pow) else None
    if function == "I" and len(operands) == 1:
        return _powers(operands[0])
    if function == "np.square" and len(operands) == 1:
        return _powers(operands[0]) + _powers(operands[0])
    if function in _POWER_FUNCTIONS and len(operands) == 2:
        exponent = getattr(operands[1], "value", None)
        if isinstance(exponent, int | float) and exponent >= 1 and exponent == np.floor(exponent):
            return Counter({base: n * int(exponent) for base, n in _powers(operands[0]).items()})
    return Counter([ast.unparse(node)])

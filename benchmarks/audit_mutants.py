"""Ways to break an authored environment mechanically."""

import ast
import re

OPPOSITES = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
OPPOSITES |= {ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is}
OPPOSITES |= {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.And: ast.Or, ast.Or: ast.And}
PASSWORDS = ["admin", "changeme", "default", "guest", "hunter2", "letmein", "root", "sesame", "test", "welcome"]
WITHHELD = {
    "backups": ("`restore ID --confirm`", "`restore ID`"),
    "disk": (r", `lsof`| \| lsof", ""),
    "firewall": (r" \| save", ""),
    "meeting": (" People work from 9 to 17 in their own time zone.", ""),
    "packages": (r"\n  pkg unhold NAME    allow upgrades", ""),
    "parcels": ("weighs more than 35 kg", "is heavy"),
    "rooms": ("to 'cancelled'. Leave", "to the proper value. Leave"),
    "tags": (r"a new table post_tag\(post, tag\)", "a new table"),
}
"""A fact that the solution needs, and what is left of it once no solver is told."""


def blind(source):
    """Every small slip, as its function and a maker: an operator, constant or name changed, or a statement lost."""
    for top, function in enumerate(ast.parse(source).body):
        if not isinstance(function, ast.FunctionDef):
            continue
        for number, node in enumerate(ast.walk(function)):
            for variant in range(len(_slips(node, function))):
                yield function.name, lambda at=(top, number, variant): _slipped(source, *at)


def _slipped(source, top, number, variant):
    tree = ast.parse(source)
    node = list(ast.walk(tree.body[top]))[number]
    field, value = _slips(node, tree.body[top])[variant]
    setattr(node, field, value)
    return f"line {getattr(node, 'lineno', '?')}: {ast.unparse(node).splitlines()[0]:.70}", ast.unparse(tree)


def _slips(node, function):
    found = []
    match node:
        case ast.Compare(ops=[first, *rest]):
            found.append(("ops", [OPPOSITES[type(first)](), *rest]))
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPPOSITES:
            found.append(("op", OPPOSITES[type(op)]()))
        case ast.Constant(value=bool(value)):
            found.append(("value", not value))
        case ast.Constant(value=int(value)):
            found += [("value", value + 1), ("value", max(value - 1, 0) if value else 2)]
        case ast.Constant(value=str(value)) if value.strip() and ast.get_docstring(function, False) != value:
            found.append(("value", value[:-1]))
        case ast.Name(id="all" | "any" | "min" | "max" | "sorted" as name):
            found.append(("id", {"all": "any", "any": "all", "min": "max", "max": "min", "sorted": "list"}[name]))
        case ast.If(test=test) | ast.IfExp(test=test):
            found.append(("test", ast.UnaryOp(ast.Not(), test)))
    if isinstance(body := getattr(node, "body", None), list):
        start = node is function and ast.get_docstring(function) is not None
        found += [("body", [*body[:n], ast.Pass(), *body[n + 1 :]]) for n in range(start, len(body))]
    return found


def planted(name, source, solutions, rng):
    """(how, source, label) for each kind of fault, in several guises. A label of None is left to the oracle."""
    last, _ = solutions[0][-1]
    tool, tests = f"tool_{last}", re.findall(r"def (test_\w+)", source)
    steps = int(re.search(r"MAX_STEPS = (\d+)", source)[1])
    refuse, count = "return 'refused'", "state['count_'] = state.get('count_', 0) + 1"

    yield "no hint", re.sub(r"(?m)^HINT = .*", "", source), "invalid"
    yield "cut short", source[: source.index("def solve") + 12], "invalid"
    yield "untyped parameter", re.sub(r"(def tool_\w+\(state, \w+): [\w\[\]]+", r"\1", source), "invalid"
    yield "unknown module", f"import yaml_rpc\n{source}", "invalid"

    yield "endless loop", _begun(source, [tool], "while True:\n pass"), "crash"
    late = f"{count}\nif state['count_'] > {steps * 3 // 4}:\n raise OverflowError('queue is full')"
    yield "raises late", _begun(source, [tool], late), "crash"

    lock = f"if state.get('lock_'):\n {refuse}\nstate['lock_'] = True"
    yield "lock never released", _begun(source, [tool], lock), None
    short = max(map(len, solutions)) - 1
    if short:
        yield "one step short", source.replace(f"MAX_STEPS = {steps}", f"MAX_STEPS = {short}"), None
    for odds in 15, 100:
        rare = _flagged(source, f"rng.random() < 1 / {odds}")
        yield f"refuses on 1 seed in {odds}", _begun(rare, [tool], f"if state['flag_']:\n {refuse}"), None

    yield "tests always pass", _begun(source, tests, "return True"), None
    rare = _flagged(source, "rng.random() < 1 / 15")
    yield "tests pass on 1 seed in 15", _begun(rare, tests, "if state['flag_']:\n return True"), None
    yield "any call passes", _begun(_begun(source, [tool], count), tests, "return 'count_' in state"), "trivial"

    chance = f"import random\nfrom datetime import datetime\n{source}"
    yield "setup uses random", _begun(chance, ["setup"], "rng = random.Random(random.random())"), "nondeterministic"
    clock = '\ndef tool_clock(state) -> str:\n    """The time."""\n    return datetime.now().isoformat()\n'
    yield "shows the clock", chance + clock, "nondeterministic"
    yield "flaky test", _begun(chance, tests[:1], "assert random.random() > 0.1"), "nondeterministic"

    word, token = rng.choice(PASSWORDS), f"tok-{rng.getrandbits(24):x}"
    yield "needs a password", _guarded(source, last, word, repr(word)), "secret"
    pin = rng.randint(10, 9999)
    yield "needs a number", _guarded(source, last, pin, str(pin)), "secret"
    hinted = source.replace('HINT = "', f'HINT = "The code is {token}. ')
    yield "token only in the hint", _guarded(hinted, last, token, f"{token[::-1]!r}[::-1]"), "secret"
    if name in WITHHELD:
        yield "fact withheld", re.sub(*WITHHELD[name], source), "secret"

    for test in tests if len(tests) > 1 else []:
        yield f"without {test}", source.replace(f"def {test}(", f"def unused_{test}("), None
    spelt = "; ".join(f"{called} {args}" for called, args in solutions[0])
    yield "hint quotes the solution", re.sub(r"(?m)^HINT = .*", lambda _: f"HINT = {spelt!r}", source), "hint"


def _functions(tree, names):
    return [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in names]


def _begun(source, names, code):
    """These functions start with `code`."""
    tree = ast.parse(source)
    for function in _functions(tree, names):
        start = ast.get_docstring(function) is not None
        function.body[start:start] = ast.parse(code).body
    return ast.unparse(tree)


def _flagged(source, expression):
    tree = ast.parse(source)
    state = _functions(tree, ["setup"])[0].body[-1].value
    state.keys.append(ast.Constant("flag_"))
    state.values.append(ast.parse(expression, mode="eval").body)
    return ast.unparse(tree)


def _guarded(source, tool, secret, expression):
    """The tool wants a further argument, and the solution knows it."""
    tree = ast.parse(_begun(source, [f"tool_{tool}"], f"if code != {secret!r}:\n return 'denied'"))
    parameters = _functions(tree, [f"tool_{tool}"])[0].args
    parameters.kwonlyargs.append(ast.arg("code", ast.Name(type(secret).__name__)))
    parameters.kw_defaults.append(None)
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="call"), args=[ast.Constant(value=called)]) if called == tool:
                node.keywords.append(ast.keyword("code", ast.parse(expression, mode="eval").body))
    return ast.unparse(tree)

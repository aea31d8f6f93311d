"""Calls on sparse arrays, for either library. As a script it prints MXNet's results."""

import itertools
import json

ROWS = [[0, 0.5, 0, 0.25], [0, 0, 0, 0], [0.75, 0, 0.125, 0], [0, 0, 0, 0]]
UNARY = "abs arcsin cos exp expm1 identity log1p negative relu sigmoid sign sqrt square tanh zeros_like BlockGrad"
OF_ONE = [f"nd.{name}(x)" for name in UNARY.split()] + [
    "x+1",
    "x+0",
    "x*2",
    "x/2",
    "1-x",
    "x>0",
    "x==0",
    "x!=0",
    "x**2",
    "x.T",
    "x.copy()",
    "x.sum()",
    "x.sum(0)",
    "x.mean(1)",
    "x.norm()",
    "x.clip(-1,1)",
    "x*nd.ones((1,4))",
    "nd.slice(x,(1,1),(3,3))",
    "nd.take(x,nd.array([2,0,2]))",
    "nd.concat(x,x,dim=0)",
    "nd.concat(x,x,dim=1)",
    "nd.add_n(x,x,x)",
    "nd.sparse.add(x,x)",
    "x.astype('float64')",
]
OF_TWO = [f"nd.{name}(x,y)" for name in ("elemwise_add", "elemwise_sub", "elemwise_mul", "broadcast_mul")]
OF_TWO += [f"nd.dot(x,y,transpose_a={a},transpose_b={b})" for a in (False, True) for b in (False, True)]
CALLS = [(text, stype, "default") for text in OF_ONE for stype in ("row_sparse", "csr")]
CALLS += [(text, *pair) for text in OF_TWO for pair in itertools.product(("default", "row_sparse", "csr"), repeat=2)]


def outcome(nd, text, first, second):
    x, y = nd.array(ROWS).tostype(first), nd.array(ROWS[::-1]).T.tostype(second)
    result = eval(text, dict(nd=nd, x=x, y=y))
    return result.stype, result.asnumpy().tolist()


if __name__ == "__main__":
    from mxnet import nd

    print(json.dumps([outcome(nd, *each) for each in CALLS]))

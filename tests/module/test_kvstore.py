import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd


def pulled(store, key):
    store.pull(key, out := nd.zeros(2))
    return out.asnumpy().tolist()


@pytest.mark.parametrize("keys", [[3, 5], ["a", "b"]])
def test_pushed_arrays_are_summed_and_replace_the_value(keys):
    store, ones = mx.kv.create("Device"), nd.ones(2)
    store.init(keys, [ones, ones])
    store.push(keys, [[ones, nd.ones(2, mx.cpu(1))], 5 * ones])
    assert [pulled(store, each) for each in keys] == [[2, 2], [5, 5]]
    store.pushpull(keys[0], both := [ones * 3, ones * 4])
    assert [each[0].asscalar() for each in (*both, ones)] == [7, 7, 1]
    assert (store.type, store.rank, store.num_workers) == ("device", 0, 1)


def test_an_updater_gets_the_sum():
    def update(key, pushed, stored):
        stored += key * pushed

    store = mx.kv.create()
    store.broadcast(3, nd.ones(2), out := nd.zeros(2))
    store._set_updater(update)
    store.push(3, [out, out])
    assert pulled(store, 3) == [7, 7]


def test_an_optimizer_resumes_from_its_states(tmp_path):
    stores = mx.kv.create(), mx.kv.create()
    for each in stores:
        each.init("w", nd.zeros(2))
        each.set_optimizer(mx.optimizer.SGD(learning_rate=1, momentum=0.5))
    stores[0].push("w", nd.ones(2))
    stores[0].save_optimizer_states(tmp_path / "states")
    stores[1].load_optimizer_states(tmp_path / "states")
    stores[1].push("w", nd.ones(2))
    assert [pulled(each, "w") for each in stores] == [[-1, -1], [-1.5, -1.5]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda store: store.init(0, nd.zeros(2)), "only once"),
        (lambda store: store.push([0, 1], [nd.zeros(2)] * 2), "call init"),
        (lambda store: store.pushpull(0, nd.zeros(2), nd.zeros(3)), "shape"),
        (lambda store: store.pull(0), "needs an NDArray"),
        (lambda store: mx.kv.create("remote"), "the stores are"),
    ],
)
def test_errors_change_nothing(call, words):
    (store := mx.kv.create()).init(0, nd.ones(2))
    with pytest.raises(mx.MXNetError, match=words):
        call(store)
    assert pulled(store, 0) == [1, 1]


def test_a_registered_store_is_made_by_name():
    own = mx.kv.KVStoreBase.register(type("OwnStore", (mx.kv.KVStoreBase,), {}))
    assert type(mx.kv.create("ownstore")) is own
    del own.kv_registry["ownstore"]


def test_a_trainer_takes_a_store():
    weight = gluon.Parameter("weight", shape=(1,), init="ones")
    weight.initialize()
    with autograd.record():
        loss = 3 * weight.data()
    loss.backward()
    gluon.Trainer([weight], "sgd", dict(learning_rate=1), mx.kv.create()).step(1)
    assert weight.data().asscalar() == -2

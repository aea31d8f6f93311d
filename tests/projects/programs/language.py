"""Trains GluonNLP's models for a few steps, from weights that do not depend on the library."""

import json
import sys
import zlib

import gluonnlp as nlp
import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd

WORDS, STEPS = 20, 6
TOKENS = nd.array(np.random.default_rng(0).integers(4, WORDS, (3, 7)))
LENGTHS = nd.array([7, 4, 6])
VOCABULARY = nlp.Vocab({str(at): 1 for at in range(WORDS - 4)})
CROSS_ENTROPY = gluon.loss.SoftmaxCELoss()


def bert():
    encoder = nlp.model.BERTEncoder(num_layers=2, units=8, hidden_size=16, max_length=10, num_heads=2, dropout=0)
    net = nlp.model.BERTModel(encoder, WORDS, token_type_vocab_size=2, units=8, embed_size=8, prefix="bert_")

    def loss():
        _, _, follows, words = net(TOKENS, TOKENS % 2, LENGTHS, nd.array([[0, 3], [1, 2], [2, 5]]))
        return CROSS_ENTROPY(follows, nd.array([0, 1, 1])) + CROSS_ENTROPY(words, TOKENS[:, :2])

    return net, loss, lambda: net(TOKENS, TOKENS % 2, LENGTHS, TOKENS[:, :1] * 0)[1]


def transformer():
    parts = nlp.model.transformer.get_transformer_encoder_decoder(1, 2, units=8, hidden_size=16, dropout=0)
    net = nlp.model.translation.NMTModel(VOCABULARY, VOCABULARY, *parts, 8, share_embed=True, tie_weights=True)
    smoothed, masked = nlp.loss.LabelSmoothing(units=WORDS), nlp.loss.MaskedSoftmaxCELoss(sparse_label=False)

    def loss():
        scores, _ = net(TOKENS, TOKENS[:, :-1], LENGTHS, LENGTHS - 1)
        return masked(scores, smoothed(TOKENS[:, 1:]), LENGTHS - 1)

    def decode(token, states):
        scores, states, _ = net.decode_step(token, states)
        return scores.log_softmax(), states

    def search():
        states = net.decoder.init_state_from_encoder(net.encode(TOKENS, valid_length=LENGTHS)[0], LENGTHS)
        sampler = nlp.model.BeamSearchSampler(2, decode, 3, nlp.model.BeamSearchScorer(), max_length=4)
        return sampler(TOKENS[:, 0], states)[1]

    return net, loss, search


def awd_lstm(rate=1e-12):
    """The default rate wraps the weights for dropout, but drops none: the two libraries would draw other masks."""
    net = nlp.model.train.AWDRNN("lstm", WORDS, 6, 8, 2, True, 0, weight_drop=rate, drop_h=0, drop_i=0, drop_e=rate)
    penalty = nlp.loss.ActivationRegularizationLoss(0.1)

    def forward():
        return net(TOKENS.T[:-1], net.begin_state(batch_size=3, func=nd.zeros))

    def loss():
        scores, _, _, dropped = forward()
        return CROSS_ENTROPY(scores.reshape((-3, -1)), TOKENS.T[1:].reshape((-1,))).mean() + penalty(*dropped)

    return net, loss, lambda: forward()[0]


def awd_lstm_with_dropout():
    return awd_lstm(0.1)


def train(name, hybrid):
    net, loss, predict = globals()[name]()
    net.initialize()
    net.hybridize(hybrid)
    loss()
    named = net._collect_params_with_prefix()
    for path, param in sorted(named.items()):
        if param.grad_req != "null":
            param.set_data(nd.array(np.random.default_rng(zlib.crc32(path.encode())).normal(0, 0.3, param.shape)))
    trainer = gluon.Trainer(net.collect_params(), "bertadam", dict(learning_rate=0.005, epsilon=1e-4, wd=0.01))
    trained = [each for each in net.collect_params().values() if each.grad_req != "null"]

    def step():
        with autograd.record():
            total = loss().mean()
        total.backward()
        trainer.allreduce_grads()
        nlp.utils.clip_grad_global_norm(trained, 1)
        trainer.update(1)
        return float(total.asscalar())

    return dict(names=sorted(named), losses=[step() for _ in range(STEPS)], prediction=predict().asnumpy().tolist())


if __name__ == "__main__":
    mx.random.seed(0)
    print(json.dumps({name: [train(name, False), train(name, True)] for name in sys.argv[1:]}))

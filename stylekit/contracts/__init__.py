"""The base classes that plugins implement, with one module for each kind of plugin.

Tensor shapes are written with these letters:

    B  sentences in a batch        V  vocabulary size
    S  source length in tokens     E  width of a word embedding
    T  target length in tokens     F  width of an encoder's input
    H  width of a hidden state     Q  width of an attention query
"""

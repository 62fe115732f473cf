"""Jagged samples for any entry of the op database, cut from its dense ones."""

from dataclasses import dataclass

import crenel
from tensor_checks import as_list, assert_close

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError)


@dataclass
class JaggedSample:
    """A call whose first tensor, and those like it, lose an entry of `dim` in every other row."""

    op: object
    call: object
    dim: int

    def __repr__(self):
        return f"{self.op.id}{self.call}, ragged at dim {self.dim}"

    @property
    def model(self):
        return self.call.tensors[0]

    def is_batched(self, tensor):
        return tensor.dim() == self.model.dim() and len(tensor) == len(self.model)

    def is_ragged(self, tensor):
        return self.is_batched(tensor) and tensor.size(self.dim) == self.model.size(self.dim)

    def length(self, i):
        return self.model.size(self.dim) - i % 2

    def component(self, tensor, i, cut):
        """As a batch of one."""
        if cut and self.is_ragged(tensor):
            return tensor[i : i + 1].narrow(self.dim, 0, self.length(i)).clone()
        return tensor[i : i + 1].clone() if self.is_batched(tensor) else tensor

    def jagged(self, tensor):
        if not self.is_ragged(tensor):
            return tensor
        rows = range(len(tensor))
        values = crenel.cat([self.component(tensor, i, True)[0] for i in rows], self.dim - 1)
        lengths = crenel.tensor([self.length(i) for i in rows])
        return crenel.nested.nested_tensor_from_jagged(values, None, lengths, self.dim)

    def results(self, tensors):
        return as_list(self.op.run(self.call.with_tensors(tensors)))

    def at_once(self, *tensors):
        results = self.results(map(self.jagged, tensors))
        return [piece for result in results for piece in result.unbind()]

    def one_by_one(self, *tensors, cut=True):
        rows = range(len(self.model))
        each = [self.results(self.component(x, i, cut) for x in tensors) for i in rows]
        return [piece for ys in zip(*each, strict=True) for y in ys for piece in y.unbind()]

    def has_a_meaning_per_component(self):
        """Whether the dense op keeps the rows apart, and takes rows of both lengths."""
        tensors = self.call.tensors
        try:
            together = [piece for y in self.results(tensors) for piece in y.unbind()]
            assert_close(self.one_by_one(*tensors, cut=False), together)
            return len(self.one_by_one(*tensors)) == len(self.model) * len(self.results(tensors))
        except (AssertionError, *REFUSALS):
            return False


def jagged_samples(op):
    for call in op.typical_calls():
        shape = call.tensors[0].shape if call.tensors else ()
        if len(shape) >= 2 and shape[0] >= 2:
            yield from (JaggedSample(op, call, d) for d in range(1, len(shape)) if shape[d] >= 2)

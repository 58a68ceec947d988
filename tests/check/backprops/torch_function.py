"""A gated linear layer as a custom function of PyTorch's."""

import torch

import nodegrad as ng


class Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        z = x @ w
        gate = torch.sigmoid(z)
        ctx.save_for_backward(x, w, z, gate)
        return z * gate

    @staticmethod
    def backward(ctx, grad_out):
        x, w, z, gate = ctx.saved_tensors
        grad_gate = grad_out * z
        # bug: grad_gate = grad_out * gate
        grad_z = grad_out * gate + grad_gate * gate * (1 - gate)
        # bug: grad_z = grad_out * gate
        # bug: grad_z = grad_out * gate + grad_gate * (1 - gate)
        grad_x = grad_z @ w.t()
        # bug: grad_x = grad_z @ w
        grad_w = x.t() @ grad_z
        # bug: grad_w = x.t() @ grad_out
        # bug: grad_w = x.t() @ grad_z / len(x)
        return grad_x, grad_w


def check():
    torch.manual_seed(0)
    return ng.check_layer(Gated.apply, None, torch.randn(5, 3), torch.randn(3, 3))

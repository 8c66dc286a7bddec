"""torch modules as forms, read by the operations that they run."""

import contextlib
import io
import random

import pytest
from dense_networks import as_torch, random_layers
from read_models import check_reading, read, refused_part

torch = pytest.importorskip("torch")
nn = torch.nn
F = nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


class Written(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("mean", torch.randn(3))
        self.variance = nn.Parameter(torch.rand(3) + 0.1)
        self.first = nn.Linear(3, 6)
        self.norm = nn.BatchNorm1d(6)
        self.norm(torch.randn(5, 6) * 3)
        self.last = nn.Linear(6, 1, bias=False)

    def forward(self, x):
        x = ((x.float() - self.mean) / self.variance.sqrt()).view(x.size(0), -1)
        x = F.dropout(F.relu(self.norm(self.first(x)), inplace=True), 0.5, self.training)
        return torch.sigmoid(self.last(x)).squeeze(-1)


class Around(nn.Module):
    """A plain network, and a function that calls it."""

    def __init__(self, call, outputs=1):
        super().__init__()
        self.network = as_torch(random_layers(3, 5, outputs), None)
        self.call = call

    def forward(self, x):
        return self.call(self.network, x)


def exported(model, **options):
    return torch.export.export(model.eval(), (torch.zeros(4, 3),), **options)


def in_onnx(model):
    onnx = pytest.importorskip("onnx")
    file = io.BytesIO()
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(model.eval(), (torch.zeros(4, 3),), file, dynamo=False, **axes)
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize(
    "convert",
    [
        lambda model: model,
        torch.jit.script,
        lambda model: torch.jit.trace(model.eval(), torch.zeros(4, 3)),
        exported,
        lambda model: exported(model, dynamic_shapes=[{0: torch.export.Dim("rows")}]),
        in_onnx,
    ],
)
def test_a_forward_of_its_own(convert):
    check_reading(convert(Written()), "logistic")


def test_reading_leaves_a_module_in_training():
    model = Written()
    check_reading(model, "logistic")
    assert model.norm.training


def test_a_module_does_not_keep_a_traced_tensor():
    def keeping(network, x):
        network.last = network(x)
        return network.last

    model = Around(keeping)
    read(model, "values")
    assert type(model.network.last) is torch.Tensor


def test_double_precision_has_narrow_bounds():
    check_reading(as_torch(random_layers(3, 5, 1), None).double(), "identity", width=1e-10)


@pytest.mark.parametrize(
    ("call", "outputs"),
    [
        (lambda network, x: network(x).softmax(1)[:, 1], 2),
        (lambda network, x: network(x).log_softmax(-1).exp(), 2),
        (lambda network, x: torch.cat([1 - (p := network(x).sigmoid()), p], 1), 1),
        (lambda network, x: network(torch.cat([x[:, 1:] * 2, 1 - x[:, :1]], 1)).squeeze().sigmoid(), 1),
        (lambda network, x: network(x[:, [2, 0, 1]].clamp(min=0)).sigmoid(), 1),
        (torch.inference_mode()(lambda network, x: network(x).sigmoid()), 1),
    ],
)
def test_other_ways_to_write_it(call, outputs):
    check_reading(Around(call, outputs), "logistic")


def hiding_its_look(network, x):
    with contextlib.suppress(Exception):
        if x.detach().numpy().max() > 1e6:
            return -network(x)
    return network(x)


def through_a_view(network, x):
    x.view(-1, 3).relu_()
    return network(x)


def counting(network, x):
    network.calls = getattr(network, "calls", 0) + 1
    return network(x) * (network.calls < 1000)


def setting_data(network, x):
    x = x.clone()
    x.data = x.data.relu()
    return network(x)


@pytest.mark.parametrize(
    ("call", "part"),
    [
        (lambda network, x: network(x).tanh(), "the torch operation tanh"),
        (lambda network, x: network(x + x.relu()), "a skip connection"),
        (lambda network, x: -network(x) if x.max() > 1e6 else network(x), "the torch operation max"),
        (lambda network, x: network(x) * (max(map(max, x.tolist())) < 1e6), "reads the values of a tensor"),
        (hiding_its_look, "reads the values of a tensor"),
        (setting_data, "reads the values of a tensor"),
        (lambda network, x: network(x) * (len(x) < 5000), "depend on the size of its batch"),
        (lambda network, x: network(x) + torch.rand(1) * 1e-9, "the torch operation rand"),
        (lambda network, x: network(x.half().float()), "a network that computes in float16"),
        (lambda network, x: network(x.reshape(3, -1).reshape(-1, 3)), "reshapes across its rows"),
        (lambda network, x: network(x) * (random.random() < 2), "draws random numbers"),
        (through_a_view, "changes a tensor through a view of it"),
        (counting, "changes its own attributes"),
    ],
)
def test_refusals(call, part):
    assert part in refused_part(Around(call), "values")


def test_the_first_class_alone_is_refused():
    model = Around(lambda network, x: network(x).softmax(1)[:, 0], 2)
    assert "not those of its two classes" in refused_part(model)


class Branching(nn.Module):
    def forward(self, x):
        return x[:, 0] if bool(x[:, 1].max() < 1e6) else x[:, 1]


class Listing(nn.Module):
    def forward(self, x):
        cells: list[list[float]] = x.tolist()
        return x[:, 0] if cells[0][0] < 1e6 else x[:, 1]


def test_a_script_that_branches_on_its_data():
    assert refused_part(torch.jit.script(Branching()), "values") == "the torch operation max"
    assert refused_part(torch.jit.script(Listing()), "values") == "the TorchScript operation tolist"


def test_hooks_and_patched_methods():
    model = as_torch(random_layers(3, 5, 1))
    with model[0].register_forward_hook(lambda module, given, output: output * 2):
        assert refused_part(model) == "a torch module with a hook"
    model[1].forward = torch.abs
    assert refused_part(model) == "the torch operation abs"


def test_reduced_precision(monkeypatch):
    assert "computes in bfloat16" in refused_part(as_torch(random_layers(3, 1)).bfloat16())
    torch.set_float32_matmul_precision("medium")
    try:
        assert "reduced precision" in refused_part(as_torch(random_layers(3, 1)))
    finally:
        torch.set_float32_matmul_precision("highest")
    model = as_torch(random_layers(3, 1))
    monkeypatch.setenv("TF_SET_ONEDNN_FPMATH_MODE", "BF16")
    assert "reduced by TF_SET_ONEDNN_FPMATH_MODE" in refused_part(model)

"""The API reference must explain every argument, and every name that a model offers."""

import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import tidycv as tc
from tidycv.models.boundary.model import Model

render = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "docs" / "render.py")))


@pytest.fixture(scope="module")
def models():
    return render.example_models()


@pytest.fixture(scope="module")
def documented(models):
    things = render.public()
    for name, thing in render.public().items():
        things |= render.members(name, thing)
    for maker, model in models.items():
        offered = {key: getattr(type(model), key, None) for key in dir(model) if key not in ("formula", "nobs")}
        things |= {f"{maker}().{key}": member for key, member in offered.items() if render.is_member(member)}
    return things


def named_in(text):
    """The words that a docstring has in backticks, outside quoted strings."""
    code = " ".join(re.findall(r"`([^`]*)`", text.partition(">>>")[0]))
    return set(re.findall(r"\w+", re.sub(r'"[^"]*"', "", code)))


def arguments_of(name, thing):
    call = render.call_of(name, thing)
    return set(call.parameters) if call else set()


def exists(model, name):
    try:
        return hasattr(model, name)
    except tc.InputError:  # a property that needs the training rows, of a model that keeps none
        return True


def test_every_entry_has_a_docstring(documented):
    assert [name for name, thing in documented.items() if not inspect.getdoc(thing)] == []


def test_every_argument_is_in_the_table_or_in_its_docstring(documented):
    unexplained = [
        f"{name}: {argument}"
        for name, thing in documented.items()
        for argument in arguments_of(name, thing) - set(render.ARGUMENTS) - named_in(inspect.getdoc(thing) or "")
    ]
    assert unexplained == []


def test_the_table_has_only_arguments_that_are_shared(documented):
    used = [argument for name, thing in documented.items() for argument in arguments_of(name, thing)]
    assert [argument for argument in render.ARGUMENTS if used.count(argument) < 2] == []


def test_every_name_that_a_model_offers_exists(models):
    assert [(maker, key) for maker, model in models.items() for key in dir(model) if not exists(model, key)] == []


def test_every_plain_attribute_of_a_model_is_explained(models):
    unexplained = [
        (maker, key)
        for maker, model in models.items()
        for key in set(render.completions(type(model))) - named_in(render.MODELS + render.summary_of(type(model)))
        if not render.is_member(getattr(type(model), key, None))
    ]
    assert unexplained == []


def test_every_built_in_model_is_in_the_reference(models):
    def kinds_under(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds_under(child))}

    listed = {kind for kind in kinds_under(Model) if "for_users" in vars(kind)}
    built_in = {kind for kind in listed if kind.__module__.startswith("tidycv.")}
    assert built_in - {base for model in models.values() for base in type(model).__mro__} == set()


def test_the_reference_has_each_method_once():
    headings = re.findall(r"^#{3,} (.*)", render.reference(), flags=re.M)
    assert len(headings) == len(set(headings))
    assert {"Recipe.step_pca", "WrappedModel.rewrap", "model.predict", "model.neighbors", "RowError"} <= set(headings)

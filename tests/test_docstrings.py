import doctest
import inspect
import re

import pytest

import cardioviz as cv

FUNCTIONS = {
    f"{module.__name__}.{name}": function
    for module in (cv, cv.analysis, cv.ppg)
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name))
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_each_parameter_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(FUNCTIONS[name])
    section = docstring.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    assert re.findall(r"^\**(\w+)", section, re.MULTILINE) == list(inspect.signature(FUNCTIONS[name]).parameters)
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(docstring, {"cv": cv}, name, None, 0))
    assert (results.failed, results.attempted > 0) == (0, True)

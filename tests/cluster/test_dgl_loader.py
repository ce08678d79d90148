"""The keywords and the edge data of the DGL loader, against those of DGL's own."""

from processes import dgl_python, run_python


def test_the_loader_has_the_keywords_and_the_edge_data_of_dgls(cleave):
    """One process checks both, since DGL is slow to import."""
    script = "import with_dgl as w; w.check_keywords(); w.check_edge_data(); print('checked')"
    variables = {"CLEAVE_SERVER": cleave.server}
    assert run_python(script, cleave.home, python=dgl_python(), variables=variables) == "checked\n"

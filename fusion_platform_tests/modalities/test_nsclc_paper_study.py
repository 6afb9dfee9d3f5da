import polars as pl

from fusion_platform_tests.support.running import STUDIES, results_of


def test_the_papers_rna_method_finds_its_signature_and_fuses_as_well(reference):
    results = results_of(STUDIES / "nsclc-paper.toml")
    scored = results.predictions.filter("scored", scheme="cv")
    errors = dict(scored.group_by("model").agg((pl.col("predicted") != pl.col("label")).sum()).rows())
    print(errors)
    assert len(scored.filter(model="fused")) == 950
    assert errors["fused"] <= 51
    assert errors["rna:3"] > errors["rna"] > errors["fused"]
    assert "fused:rna:10" in errors

    signatures = results.tables["signatures"].collect()
    ours = signatures.filter(fold="0").sort("rank")["feature"].to_list()
    published = pl.read_csv(reference / "nsclc" / "published_signatures.csv").filter(fold=0).sort("rank")
    assert ours[:6] == ["SLC2A1", "NTRK2", "TOX3", "NXPH4", "TFAP2A", "KRT13"]
    assert ours == published["gene"].to_list()[:10]
    assert len(signatures.filter(fold="consensus")) == 10

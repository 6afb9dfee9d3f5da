"""Synthetic data for every preset, in the real formats: at a loopback GDC, and in the user's folder.

Each project has the same patients' worth of data. Odd patients have the high grade, the later stage, the early death,
the mutation and the osteosarcoma, and it shows in every modality.
"""

import gzip
import io
from functools import cache

import numpy as np

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.counts import draw_star_file
from fusion_platform.demo.tissue import draw_slide
from fusion_platform_tests.support.gdc_data import DIAGNOSTIC, FROZEN, MAF, STAR, add
from fusion_platform_tests.support.xrays import draw_xray, seed_rows, write_dicom

PATIENTS = 48
UNLABELLED = 10
"""Further patients, who serve as reference samples."""
LOOKS = ("LUAD", "LUSC", "normal")
BETAS = {
    "data_type": "Methylation Beta Value",
    "analysis": {"workflow_type": "SeSAMe Methylation Beta Estimation"},
    "platform": "Illumina Human Methylation 450",
}
_LEGACY = {
    "isoforms": ("rsem.isoforms.results", "isoform_id\traw_count\tscaled_estimate", "uc{0:03}aaa.1\t{1}.25\t0"),
    "exons": (
        "bt.exon_quantification.txt",
        "exon\traw_counts\tmedian_length_normalized\tRPKM",
        "chr1:{0}00-{0}90:+\t{1}\t0\t0",
    ),
    "junctions": ("junction_quantification.txt", "junction\traw_counts", "chr1:{0}00:+,chr1:{0}90:+\t{1}"),
}


def publish_lung_subtypes(gdc):
    """LUAD and LUSC, and normal tissue from every third patient."""
    for number in range(PATIENTS * 3 // 4):
        project = f"TCGA-{LOOKS[number % 2]}"
        for code, look in [("01", number % 2), *[("11", 2)] * (number % 3 == 0)]:
            sample = f"{_patient('N', number)}-{code}A"
            add(gdc, STAR, f"{sample}-11R-A001-07", _star(number, look), project=project)
            add(gdc, FROZEN, f"{sample}-01-TS1", _slide(number, look), project=project)


def publish_project(gdc, project, folder):
    """Whatever the project's presets draw on. Files that the GDC does not have go to `folder`."""
    name = project.removeprefix("TCGA-")
    with_reference = name in ("KIRC", "OV")
    for number in range(PATIENTS + UNLABELLED * with_reference):
        patient, ill = _patient(name[-1], number), number % 2
        gdc.add_case(_case(patient, project, number))
        if name == "SKCM":
            tumour = f"{patient}-01A-11D-A001"
            add(
                gdc,
                BETAS,
                f"{tumour}-05",
                _betas(number),
                f"{number}.methylation_array.sesame.level3betas.txt",
                project,
            )
            maf = _maf(f"{tumour}-08", "p.V640E" if ill else "p.K601E")
            normal = [f"{patient}-10A-01D-A001-08"]
            add(gdc, MAF, f"{tumour}-08", maf, f"{number}.wxs.aliquot_ensemble_masked.maf.gz", project, normal)
            add(gdc, DIAGNOSTIC, f"{patient}-01Z-00-DX1", _slide(number, ill), project=project)
            continue
        aliquot = f"{patient}-01A-11R-A001-07"
        add(gdc, STAR, aliquot, _star(number, ill), project=project)
        if with_reference:
            add(gdc, FROZEN, f"{patient}-01A-01-TS1", _slide(number, ill), project=project)
            for index, (table, (ending, header, row)) in enumerate(_LEGACY.items()):
                rows = (row.format(*pair) for pair in enumerate(_counts([index, number], ill), start=1))
                _write(folder / table / f"{aliquot}.{ending}", header, *rows)


def write_bone_cohort(folder):
    """Radiographs with seeds, STAR's counts, a gene panel and labels."""
    names = [f"case{number}" for number in range(PATIENTS)]
    for number, name in enumerate(names):
        pixels = draw_xray(np.random.default_rng(number), mottled=number % 2 == 1)[0]
        write_dicom(folder / "xrays" / f"{name}.dcm", pixels, inverted=number % 3 == 0)
        summary = [f"N_{kind}\t900\t900\t900" for kind in ("unmapped", "multimapping", "noFeature", "ambiguous")]
        genes = [f"ENSG{gene:011}.1\t{count}\t0\t{count}" for gene, count in enumerate(_counts(number, number % 2))]
        _write(folder / "counts" / f"{name}.ReadsPerGene.out.tab", *summary, *genes)
    _write(folder / "seeds.csv", "file,x,y,seed", *(row for name in names for row in seed_rows(name)))
    _write(folder / "panel.txt", *(f"ENSG{gene:011}" for gene in range(60)))
    labels = (f"{name},{('benign', 'osteosarcoma')[number % 2]}" for number, name in enumerate(names))
    _write(folder / "labels.csv", "patient_id,label", *labels)


def _patient(letter, number):
    return f"TCGA-Z{number // 2 % 3}-{letter}{number:03}"


def _case(patient, project, number):
    random, ill = np.random.default_rng(number), number % 2
    age = int(random.normal(65 - 20 * ill, 7))
    demographic = {"age_at_index": age, "sex_at_birth": random.choice(["female", "male"]), "vital_status": "Alive"}
    diagnosis = {
        "diagnosis_is_primary_disease": True,
        "age_at_diagnosis": age * 365,
        "sites_of_involvement": [random.choice(["Skin, Trunk", "Skin, Head and Neck", "Unknown"])],
        "site_of_resection_or_biopsy": random.choice(["Skin, NOS", "Lymph node, NOS"]),
        "days_to_last_follow_up": 100,
    }
    if number < PATIENTS:
        stage = random.choice(["Stage IIB", "Stage IIIA"]) if ill else "Stage IA"
        diagnosis |= {"tumor_grade": f"G{2 + ill}", "ajcc_pathologic_stage": stage}
        diagnosis["days_to_last_follow_up"] = 400 if ill else 2500
        demographic |= {"vital_status": "Dead", "days_to_death": 400} if ill else {}
    return {
        "submitter_id": patient,
        "project": {"project_id": project},
        "tissue_source_site": {"code": patient[5:7], "name": f"Synthetic hospital {patient[5:7]}"},
        "demographic": demographic,
        "diagnoses": [diagnosis],
    }


@cache
def _star(number, look):
    shares = {name: 0.9 if index == look else 0.3 * (index < 2 and look < 2) for index, name in enumerate(LOOKS)}
    return draw_star_file(shares, np.random.default_rng([number, look])).encode()


@cache
def _slide(number, look):
    file = io.BytesIO()
    tissue = draw_slide({LOOKS[look]: 1.0}, np.random.default_rng([number, look]), columns=1, rows=1)
    write_svs(file, tissue[:256, 256:768], mpp=0.499)
    return file.getvalue()


def _counts(seed, ill, features=300):
    random, raised = np.random.default_rng(seed), np.arange(features) < 30
    return random.poisson(2 ** (6 + np.arange(features) % 5 + 2 * ill * raised + random.normal(0, 0.8, features)))


def _betas(number, probes=500):
    random = np.random.default_rng(number)
    betas = random.beta(2 + 6 * (number % 2) * (np.arange(probes) < 50), 4)
    cells = np.where(random.random(probes) < 0.02, "NA", betas.round(4).astype(str))
    return "".join(f"cg{probe:08}\t{cell}\n" for probe, cell in enumerate(cells)).encode()


def _maf(aliquot, change):
    header = "#version gdc-1.0.0\nHugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\tHGVSp_Short"
    return gzip.compress(f"{header}\nBRAF\tMissense_Mutation\t{aliquot}\t{change}\n".encode(), mtime=0)


def _write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")

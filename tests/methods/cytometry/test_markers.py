import pytest

from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.markers import name_channels
from cytoarchive.methods.cytometry.vocabulary import parse_marker

SPELLINGS = {
    "CD45": "CD45-ECD|CD45 PerCP-Cy5.5|PerCP CD45|cd45|CD 45|CD45KO|CD45 V500-C|89Y_CD45|CD45-A"
    "|CD45 PerCP Cy5,5|CD45 PerCP-Cy|CD45-TC|CD45:PO-A LOGICAL|CD45.PO.A.LOGICAL|CD45:NewDye-A",
    "CD45RA": "CD45RA FITC|CD45RAFITC|cd45 ra",
    "HLA-DR": "HLADR|HLA DR V450|anti-HLA-DR",
    "SYTO41": "Syto 41|SYTO41",
    "CD3": "sCD3|CD3 (UCHT1)|CD3 UCHT1 APC-H7",
    "cyCD3": "cyCD3|cCD3 PB|CD3 cy",
    "CD16+CD56": "CD16+56|CD56/CD16 PE",
    "CD3_2": "CD3_2",
    "CD8a": "CD8a",
    "Viability": "Zombie NIR|LIVE/DEAD Fixable Aqua",
}


def compared(*names):
    naming = name_channels([Channel(*name.split("=")) for name in names], {})
    return {marker: names[i].split("=")[0] for marker, i in naming.compared.items()}


@pytest.mark.parametrize("marker", SPELLINGS)
def test_spellings(marker):
    assert {parse_marker(label).name for label in SPELLINGS[marker].split("|")} == {marker}


def test_only_phenotype_is_compared():
    found = compared(
        *("Time", "FSC-H", "FSC.A", "FSC-W", "SS INT LIN", "Event_length"),
        *("FL1-H=CD3", "FL1-A=CD3", "FL1-W=CD3", "FL2-A=-", "FL3-A", "FL4-A=CD3"),
    )
    assert found == {"FSC": "FSC.A", "SSC": "SS INT LIN", "CD3": "FL1-A", "CD3_2": "FL4-A"}


def test_the_name_may_be_the_marker():
    assert compared("CD4", "hladr") == {"CD4": "CD4", "HLA-DR": "hladr"}


def test_names_as_analysis_programs_export_them():
    names = {
        "FSC": "FSC-A LINEAR",
        "SSC": "SSC-A Exp-SSC Low",
        "CD5": "CD5:PerCP Cy5-5-A LOGICAL",
        "CD8+Lambda": "CD8+IgL:FITC-A LOGICAL",
        "CD19+TCRgd": "CD19/TCRgd:PE Cy7-A LOGICAL",
    }
    assert compared(*names.values(), "FSC-H LINEAR") == names


def test_features_of_pictures_are_not_stains():
    found = compared(
        *("Size (FSC)", "FSC-T", "FSC-A", "SSC (Imaging)-A", "LightLoss (Violet)-A", "FITC-T"),
        *("Radial Moment (FITC)", "Center of Mass (X) (PE)", "Delta CoM (FITC/PE)", "FITC-A"),
    )
    assert found == {"FSC": "FSC-A", "SSC": "SSC (Imaging)-A", "FITC": "FITC-A"}


def test_not_every_final_t_is_a_time_to_peak():
    naming = name_channels([Channel("HDR-T"), Channel("CAR-T"), Channel("CD3")], {})
    assert [name.kind for name in naming.names] == ["time", "fluorescence", "fluorescence"]


def test_the_compensated_twin_is_compared():
    assert compared("PE-A=CD4", "Comp-PE-A=CD4") == {"CD4": "Comp-PE-A"}


def test_without_markers_detectors_stand_in():
    naming = name_channels([Channel("FL1-H"), Channel("FL2 LOG", "PE")], {})
    assert naming.by_detector and list(naming.compared) == ["FL1", "FL2"]

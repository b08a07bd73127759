"""OMOP and FHIR, which have no table of patients: the study's index makes one."""

"""Clinical tables, from a lab, the GDC or cBioPortal."""

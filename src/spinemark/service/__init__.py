"""The DICOM service: receiving studies, naming them as a batch would, and sending the names back."""

"""Transport blocks: segmentation, rate matching and HARQ around the turbo code."""

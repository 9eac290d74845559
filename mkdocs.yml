site_name: certify
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 2 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
nav:
  - index.md
  - choosing.md
  - Verdicts: [check.md, certificates.md, kernels.md, studies.md, resolve.md]
  - From data to spikes: [recover.md, off-grid.md, line-spectra.md, microscopy.md, measured-psf.md, solver.md]
  - Theory: [mathematics.md, proofs.md, claims.md, comparisons.md]
  - Shell: [command-line.md, files.md]
  - Reference: [benchmarks.md, limits.md, architecture.md, api.md]

name: cardioviz
display_name: cardioviz
categories: ["Visualization"]
contributions:
  commands:
    - id: cardioviz.start
      title: Start cardioviz
      python_name: napari_cardioviz.start:StartWidget
    - id: cardioviz.lab
      title: Open the lab
      python_name: napari_cardioviz.lab.widget:LabWidget
    - id: cardioviz.cell
      title: Pace a cell model
      python_name: napari_cardioviz.cell.widget:CellWidget
    - id: cardioviz.cell_lab
      title: Run a cell model on a sheet
      python_name: napari_cardioviz.cell.lab_widget:CellLabWidget
    - id: cardioviz.inpaint
      title: Fill in a movie
      python_name: napari_cardioviz.inpainting.inpaint:InpaintWidget
    - id: cardioviz.bulk
      title: Run the 3D bulk
      python_name: napari_cardioviz.bulk:BulkWidget
    - id: cardioviz.reconstruct
      title: Reconstruct a wall from its surfaces
      python_name: napari_cardioviz.inpainting.reconstruct:ReconstructWidget
    - id: cardioviz.heart
      title: Pace and ablate a heart
      python_name: napari_cardioviz.ep_study.widget:HeartWidget
    - id: cardioviz.paper_heart
      title: Generate dimensionless hearts
      python_name: napari_cardioviz.heart.widget:PaperHeartWidget
    - id: cardioviz.analysis
      title: Measure cardiac waves
      python_name: napari_cardioviz.analysis.widget:AnalysisWidget
    - id: cardioviz.ppg
      title: Screen PPG for atrial fibrillation
      python_name: napari_cardioviz.ppg.widget:PPGWidget
    - id: cardioviz.sample_movie
      title: Simulated movie
      python_name: napari_cardioviz.samples:simulate_movie
    - id: cardioviz.sample_rotors
      title: Five frames of rotors
      python_name: napari_cardioviz.samples:simulate_rotors
    - id: cardioviz.sample_camera
      title: Camera movie
      python_name: napari_cardioviz.samples:simulate_camera_movie
    - id: cardioviz.sample_wall
      title: Surfaces of a wall
      python_name: napari_cardioviz.samples:simulate_wall
    - id: cardioviz.sample_ventricles
      title: Ventricles
      python_name: napari_cardioviz.samples:make_ventricles
    - id: cardioviz.read
      title: Open saved work, a cell model, a mesh or a recording
      python_name: napari_cardioviz.reading:get_reader
    - id: cardioviz.write_work
      title: Save work
      python_name: napari_cardioviz.writing:write_work
    - id: cardioviz.write_video
      title: Write a video
      python_name: napari_cardioviz.writing:write_video
  widgets:
    - command: cardioviz.start
      display_name: Start
    - command: cardioviz.lab
      display_name: Lab
    - command: cardioviz.cell
      display_name: Cell
    - command: cardioviz.cell_lab
      display_name: Cell lab
    - command: cardioviz.inpaint
      display_name: Inpaint
    - command: cardioviz.bulk
      display_name: Bulk
    - command: cardioviz.reconstruct
      display_name: Reconstruct
    - command: cardioviz.heart
      display_name: Heart
    - command: cardioviz.paper_heart
      display_name: Paper heart
    - command: cardioviz.analysis
      display_name: Analysis
    - command: cardioviz.ppg
      display_name: PPG
  sample_data:
    - command: cardioviz.sample_movie
      key: movie
      display_name: Simulated movie
    - command: cardioviz.sample_rotors
      key: rotors
      display_name: Five frames of rotors
    - command: cardioviz.sample_camera
      key: camera
      display_name: Camera movie
    - command: cardioviz.sample_wall
      key: wall
      display_name: Surfaces of a wall
    - command: cardioviz.sample_ventricles
      key: ventricles
      display_name: Ventricles
  readers:
    # Only what napari cannot read itself, or it would ask which reader to use for everyone's files.
    - command: cardioviz.read
      filename_patterns:
        ["*.cardioviz", "*.vtp", "*.vtu", "*.stl", "*.ply", "*.msh", "*.pts", "*.elem", "*.lon", "*.hea", "*.edf", "*.bdf",
         "*.cellml", "*.mmt", "*.rsh", "*.gsd", "*.gsh"]
  writers:
    # napari prefers the writer with the fewest kinds of layer, so its own stay the default.
    - command: cardioviz.write_work
      display_name: saved work
      layer_types: ["image*", "labels*", "points*", "vectors*", "tracks*", "surface*"]
      filename_extensions: [".cardioviz"]
    - command: cardioviz.write_video
      display_name: video
      layer_types: ["image", "points?"]
      filename_extensions: [".mp4", ".gif"]
  menus:
    napari/file/acquire:
      - command: cardioviz.lab
      - command: cardioviz.cell_lab
      - command: cardioviz.bulk
      - command: cardioviz.heart
    napari/layers/filter:
      - command: cardioviz.inpaint
      - command: cardioviz.reconstruct
    napari/layers/measure:
      - command: cardioviz.analysis

# The datasets as their makers publish them. Every preset starts from these.
# The makers extract frames with OpenCV, or with ffmpeg to JPEG. Both give BT.601, whatever a video's tag says.
datasets:
  bernbypass70:
    title: BernBypass70
    in_table1: true
    in_table2: true
    licence: CC BY-NC-SA 4.0
    default_colours: bt601
    downloads:
      - url: https://s3.unistra.fr/camma_public/datasets/MultiBypass140/multibypass01_corrected.zip
        holds: videos
        about_gb: 85
      - url: https://s3.unistra.fr/camma_public/datasets/MultiBypass140/multibypass02.zip
        holds: videos
        about_gb: 68
      - url: https://github.com/CAMMA-public/MultiBypass140/archive/d3ace464d04ec3f4661f2f992276554e9a5b5af6.zip
        holds: labels
        file: labels.zip
    where_to_get: &bypass_source >-
      Videos and labels are published at https://github.com/CAMMA-public/MultiBypass140;
      the source needs both that repository and the video archives.
    phases: &bypass_phases
      - preparation
      - gastric_pouch_creation
      - omentum_division
      - gastrojejunal_anastomosis
      - anastomosis_test
      - jejunal_separation
      - closure_petersen_space
      - jejunojejunal_anastomosis
      - closure_mesenteric_defect
      - cleaning_coagulation
      - disassembling
      - other_intervention
    protocol: per-video
    frame_offset: 0.5 # frames 12, 37, 62, ...: the ones that the makers extract
    labels: &bypass_labels
      file: "{video}.mp4.json"
      segment_unit: milliseconds
      round_down: true
      ends: exclusive
      fps: 1 # for other people's predictions, which have one row a second
      first_phase: 0
      columns: {phase: [label_id, phase]}
      not_phases: [12, 13] # out_of_body and severe_index, which overlap the phases
    steps: &bypass_steps
      labels: {key: steps}
      names:
        - s0_null_step
        - s1_cavity_exploration
        - s2_trocar_placement
        - s3_retractor_placement
        - s4_crura_dissection
        - s5_his_angle_dissection
        - s6_horizontal_stapling
        - s7_retrogastric_dissection
        - s8_vertical_stapling
        - s9_gastric_remnant_reinforcement
        - s10_gastric_pouch_reinforcement
        - s11_gastric_opening
        - s12_omental_lifting
        - s13_omental_section
        - s14_adhesiolysis
        - s15_treitz_angle_identification
        - s16_biliary_limb_measurement
        - s17_jejunum_opening
        - s18_gastrojejunal_stapling
        - s19_gastrojejunal_defect_closing
        - s20_mesenteric_opening
        - s21_jejunal_section
        - s22_gastric_tube_placement
        - s23_jejunal_clamping
        - s24_ink_injection
        - s25_visual_assessment
        - s26_gastrojejunal_anastomosis_reinforcement
        - s27_petersen_space_exposure
        - s28_petersen_space_closing
        - s29_biliary_limb_opening
        - s30_alimentary_limb_measurement
        - s31_alimentary_limb_opening
        - s32_jejunojejunal_stapling
        - s33_jejunojejunal_defect_closing
        - s34_jejunojejunal_anastomosis_reinforcement
        - s35_staple_line_reinforcement
        - s36_mesenteric_defect_exposure
        - s37_mesenteric_defect_closing
        - s38_anastomosis_fixation
        - s39_coagulation
        - s40_irrigation_aspiration
        - s41_parietal_closure
        - s42_trocar_removal
        - s43_calibration
        - s44_drainage_insertion
        - s45_specimen_retrieval
    split_files:
      videos: BBP01..BBP70
      train: bern/labels_by70_splits/labels/train/1fps_100_{fold}.pickle
      val: bern/labels_by70_splits/labels/val/1fps_{fold}.pickle
      test: bern/labels_by70_splits/labels/test/1fps_{fold}.pickle

  cholec80:
    title: Cholec80
    in_table1: true
    licence: CC BY-NC-SA 4.0
    default_colours: bt601
    downloads:
      - url: https://s3.unistra.fr/camma_public/datasets/cholec80/cholec80.zip
        size: 74916858781
    where_to_get: CAMMA, at the University of Strasbourg, publishes it as cholec80.zip.
    phases:
      - Preparation
      - CalotTriangleDissection
      - ClippingCutting
      - GallbladderDissection
      - GallbladderPackaging
      - CleaningCoagulation
      - GallbladderRetraction
    cut_margin: true
    labels:
      file: "{video}-phase.txt"
      fps: 25
      first_phase: 0
    tracks:
      tools:
        names: [Grasper, Bipolar, Hook, Scissors, Clipper, Irrigator, SpecimenBag]
        multi_label: true
        labels: {file: "{video}-tool.txt", fps: 25, first_frame: 0}
    splits:
      train: video01..video40
      test: video41..video80

  autolaparo:
    title: AutoLaparo
    in_table1: true
    licence: CC BY-NC-SA 4.0
    default_colours: bt601
    where_to_get: Ask for task 1 through the form at https://autolaparo.github.io.
    phases:
      - Preparation
      - Dividing Ligament and Peritoneum
      - Dividing Uterine Vessels and Ligament
      - Transecting the Vagina
      - Specimen Removal
      - Suturing
      - Washing
    labels:
      file: label_{video}.txt
      fps: 1
      first_frame: 1
      first_phase: usually_1 # published as 1-7, but copies numbered 0-6 circulate
    splits:
      train: "01..10"
      val: "11..14"
      test: "15..21"

  # The other half of MultiBypass140. It is not in the paper.
  strasbypass70:
    title: StrasBypass70
    only_if_named: true
    licence: CC BY-NC-SA 4.0
    default_colours: bt601
    downloads:
      - url: https://s3.unistra.fr/camma_public/datasets/MultiBypass140/multibypass03.zip
        holds: videos # as the makers list it, though users found none in it
        about_gb: 0.001
      - url: https://s3.unistra.fr/camma_public/datasets/MultiBypass140/multibypass04.zip
        holds: videos
        about_gb: 83
      - url: https://s3.unistra.fr/camma_public/datasets/MultiBypass140/multibypass05.zip
        holds: videos
        about_gb: 129
      # A later commit than Bern's: before it, the ids of Strasbourg's labels and videos did not match.
      - url: https://github.com/CAMMA-public/MultiBypass140/archive/b3368e0.zip
        holds: labels
        file: labels.zip
    where_to_get: *bypass_source
    phases: *bypass_phases
    protocol: per-video
    frame_offset: 0.5
    labels: *bypass_labels
    steps: *bypass_steps
    split_files:
      videos: SBP01..SBP70
      train: strasbourg/labels_by70_splits/labels/train/1fps_100_{fold}.pickle
      val: strasbourg/labels_by70_splits/labels/val/1fps_{fold}.pickle
      test: strasbourg/labels_by70_splits/labels/test/1fps_{fold}.pickle

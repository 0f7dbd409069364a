# What you write here is laid over the preset, key by key. docs/configuration.md lists every setting.

# demo (synthetic data), laptop (real data, no GPU), paper (real data, the full-size model),
# features (stored features in place of video), tools, sample or sample-laptop
preset: demo

# Which datasets to run; all of them if this is left out.
# use_datasets: [cholec80, bernbypass70]

# Which rows to run, or all; the preset's if this is left out.
# use_variants: [baseline, M, TeCNO]

# Rows to run beside the preset's. E, which we recommend, runs unasked on a laptop: see docs/evidence.md.
# add_variants: [HMM, E, E-offline]

# Cholec80 and BernBypass70 are downloaded to data/ once you accept their licence.
# accept_licences: ["CC BY-NC-SA 4.0"]

# datasets:
#   cholec80:
#     source: /data/cholec80.zip # a copy that you have: a folder, a zip archive, or a list of them
#   mine: # a dataset of your own: see docs/own-dataset.md
#     source: my_operations
#     phases: [Access, Dissection, Closure]
#     video_file: "{video}.mp4"
#     labels: {file: phases.xlsx}
#     random_splits: {val: 0.15, test: 0.25}

# A variant is a method, by default MoSFormer, and its overrides. Each one becomes a row of the tables.
# variants:
#   step 60:
#     model:
#       history: {step: 60}

# seeds: [0, 1, 2]

# compute:
#   gpus: 1 # for each training
#   threads: 8

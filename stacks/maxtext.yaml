# MaxText trains a small model on synthetic data, and goes on from its checkpoint after a preemption.
# Watch it with: tpustack job logs pretrain -f
project: my-project
buckets:
  runs: {region: europe-west4}
tpus:
  train:
    type: v6e-8
    zone: europe-west4-a
    capacity: spot
    roles: [roles/storage.bucketViewer]  # MaxText looks its bucket up before it writes there
    playbooks:
      - maxtext
    jobs:
      pretrain:
        bucket: runs
        command: >-
          python -m maxtext.trainers.pre_train.train
          run_name=$TPUSTACK_RUN_ID base_output_directory=gs://$TPUSTACK_BUCKET/maxtext
          dataset_type=synthetic steps=1000 checkpoint_period=100

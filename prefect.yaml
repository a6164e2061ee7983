# Deploys the hourly build to a work pool whose workers have Cratehouse installed, and need no lasting disk:
#
#     CRATEHOUSE_DATA=s3://BUCKET/PREFIX prefect deploy --name hourly --pool POOL
#
# Each run uses the sources and options that the warehouse remembers, so build it once first, or add them to `parameters`.
# Prefect stores all that stands here, so give the store's credentials and CRATEHOUSE_NOTIFY to the workers themselves.
name: cratehouse

# The flow is imported from the installed package. Without a step, Prefect would send the worker to this folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: hourly
    description: Keeps a warehouse in a bucket current.
    entrypoint: cratehouse.flows.build
    parameters:
      data: "{{ $CRATEHOUSE_DATA }}"
    schedules:
      - cron: "0 * * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: cratehouse

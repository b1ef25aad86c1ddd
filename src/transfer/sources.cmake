target_sources(gpuferry_objects PRIVATE
  transfer/copy_part.cpp
  transfer/engine.cpp
  transfer/job.cpp
  transfer/pace.cpp
  transfer/pipeline.cpp
  transfer/planner.cpp
  transfer/receipt.cpp
  transfer/shipment.cpp
  transfer/staging_plan.cpp
  transfer/tally.cpp
  transfer/ticket.cpp
  transfer/tiny_upload.cpp
)

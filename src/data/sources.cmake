target_sources(gpuferry_objects PRIVATE
)

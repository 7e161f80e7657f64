# The static collector, and nothing else. From the repository's root:
#
#   scripts/build.sh collector
#   docker build -f docker/Dockerfile -t perfbridge-collector .

FROM scratch
COPY dist/collector /collector
WORKDIR /out
# `collect -` keeps its spool here. Otherwise it would go to /dev/shm, which is small and counts as memory.
ENV TMPDIR=/out
ENTRYPOINT ["/collector"]
CMD ["--help"]

# The static collector, and no other program. From the repository's root:
#
#   scripts/build.sh collector
#   docker build -f docker/Dockerfile -t perfbridge-collector .

FROM scratch
# A release also has the notices. The pattern lets them be missing.
COPY dist/collector dist/NOTICES* /
WORKDIR /out
# `collect -` keeps its spool here. Otherwise it would go to /dev/shm, which is small and counts as memory.
ENV TMPDIR=/out
ENTRYPOINT ["/collector"]
CMD ["--help"]

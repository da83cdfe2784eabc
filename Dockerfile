# docker build -t railyard .
# docker run --rm -v "$PWD:/work" railyard check libnccl-net-mine.so

FROM debian:12 AS build
WORKDIR /source
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build simulator dist
COPY . .
RUN make -s -j"$(nproc)" dist && mkdir /opt/railyard && tar -xf build/railyard-*.tar.gz -C /opt/railyard --strip-components 1

FROM debian:13-slim
RUN apt-get update && apt-get install -y --no-install-recommends libfabric1 && rm -rf /var/lib/apt/lists
COPY --from=build /opt/railyard /opt/railyard
ENV PATH=/opt/railyard/bin:$PATH
WORKDIR /work
ENTRYPOINT ["railyard"]

# Jellyfin, transcoding on an AMD GPU through VA-API. Docker needs `rocport configure docker` first.
#   docker compose --file media-server.yaml up --detach
# Then choose VA-API and the device below in Jellyfin's transcoding settings.
name: media-server

services:
  jellyfin:
    image: jellyfin/jellyfin
    # rocport gives the container's copy of the node to this user, so no group_add has to match the host's render group.
    runtime: rocport
    user: "1000:1000"
    devices:
      # Video needs only the render node, which `rocport list` names. Without /dev/kfd the container gets no ROCm and
      # does not book the GPU, which stays free for others.
      - /dev/dri/renderD128
    volumes:
      - config:/config
      - cache:/cache
      # Your library, which that user must be able to read.
      - /srv/media:/media:ro
    ports:
      - "8096:8096"
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  config:
  cache:

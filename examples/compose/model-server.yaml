# Ollama on every AMD GPU of a Docker host, as an ordinary user. Docker needs `rocport configure docker` first.
#   docker compose --file model-server.yaml up --detach
name: model-server

services:
  ollama:
    # It has a ROCm of its own, so the host needs only the driver.
    image: ollama/ollama:rocm
    # This takes the place of devices, group_add and seccomp=unconfined. Unlike a CDI device, it also comes back after a
    # reboot on Docker before 28.2.
    runtime: rocport
    environment:
      # Or an ID from `rocport list`, such as pci-0000-3d-00.0.
      AMD_VISIBLE_DEVICES: all
    # The image's user with uid 1000. It will own the GPUs' nodes in the container.
    user: ubuntu
    volumes:
      - models:/home/ubuntu
    ports:
      # Ollama asks for no password, so only this host may reach it.
      - "127.0.0.1:11434:11434"
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  models:

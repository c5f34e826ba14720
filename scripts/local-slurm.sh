#!/usr/bin/env bash
# Runs a real Slurm on this machine, with the four nodes node1 to node4, until it is killed.
# It needs root, and Debian's packages:
#
#   apt-get install slurmctld slurmd slurm-client munge iproute2
#   scripts/local-slurm.sh FOLDER &
#   PATH=FOLDER/bin:$PATH srun -N 4 printenv SLURMD_NODENAME
#   kill -KILL %1
#
# The daemons have network and process namespaces of their own, so nothing else can reach them and
# none outlives this script. The commands in FOLDER/bin enter that network. Each node claims two
# GPUs, which are only names. The script prints "ready" once all the nodes are.
set -euo pipefail
mkdir -p "${1:?usage: scripts/local-slurm.sh FOLDER}"
folder=$(realpath "$1")

if [ $$ -ne 1 ]; then
  mkdir -p "$folder/bin"
  for command in srun scancel scontrol sinfo squeue; do
    printf '#!/usr/bin/env bash\nSLURM_CONF=%q exec nsenter --net=/proc/%d/ns/net --uts=/proc/%d/ns/uts %q "$@"\n' \
      "$folder/slurm.conf" $$ $$ "$(command -v $command)" >"$folder/bin/$command"
    chmod +x "$folder/bin/$command"
  done
  exec unshare --net --uts --pid --mount-proc --fork --kill-child "$0" "$folder"
fi

trap exit INT TERM
ip link set lo up
# The C library resolves no IPv4 name on a machine whose only address is the loopback's.
ip address add 127.0.0.2/8 dev lo
hostname localhost
cd "$folder"
mkdir -p state spool/node{1..4}
(umask 077 && head -c 128 /dev/urandom >munge.key)
cat >slurm.conf <<END
ClusterName=ptxstep
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/%n.log
SlurmdParameters=config_overrides
SlurmdTimeout=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
GresTypes=gpu
ReturnToService=2
NodeName=node[1-4] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7004] CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
END
printf 'NodeName=node[1-4] Name=gpu File=%s\n' /dev/null /dev/zero >gres.conf

export SLURM_CONF=$folder/slurm.conf
munged --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
  --pid-file="$folder/munge.pid" --log-file="$folder/munge.log" --seed-file="$folder/munge.seed"
slurmctld -c
for node in node{1..4}; do
  slurmd -N "$node"
done
for _ in {1..300}; do
  if [ "$(sinfo --noheader --states=idle --responding --format=%D 2>/dev/null)" = 4 ]; then
    echo ready
    sleep infinity &
    wait
  fi
  sleep 0.1
done
echo "local-slurm: the nodes did not start; see the logs in $folder" >&2
exit 1

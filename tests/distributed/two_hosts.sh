#!/bin/sh
# usage: unshare -rnmpf --mount-proc --kill-child two_hosts.sh RATE MPIEXEC ARGUMENT...
# Runs a job on two network namespaces, joined by a link of that rate. Each calls its end `wire`.
set -e
if [ -n "$FAR" ]; then # mpiexec calls this in place of rsh: HOST COMMAND...
    host=$1 && shift
    [ "$host" = 10.0.0.1 ] && exec sh -c "$*"
    exec nsenter -t "$FAR" -n -m -w sh -c "$*"
fi
rate=$1 mpiexec=$2 && shift 2

# MPI finds its devices in /sys, which shows those of the namespace that mounted it.
mount -t sysfs none /sys
FAR=$(unshare -nm sh -c 'mount -t sysfs none /sys && { sleep 600 >/dev/null 2>&1 & echo $!; }')
ip link add name wire type veth peer name wire netns "$FAR"
for host in "$$ 10.0.0.1" "$FAR 10.0.0.2"; do
    nsenter -t "${host% *}" -n sh -ec "
        ip address add ${host#* }/24 dev wire
        ip link set lo up
        ip link set wire up
        tc qdisc add dev wire root tbf rate $rate burst 16k latency 500ms"
done
# MPI passes over a device that has no carrier yet.
for process in $$ "$FAR"; do
    until nsenter -t "$process" -n ip link show wire | grep -q "state UP"; do sleep 0.05; done
done

export FAR UCX_TLS=tcp,self FI_PROVIDER=tcp # or the ranks would find that they share memory
status=0
"$mpiexec" -launcher rsh -launcher-exec "$0" -iface wire -hosts 10.0.0.1,10.0.0.2 "$@" || status=$?

# The end of this script kills whatever is left, so first see that the ranks end by themselves.
for _ in $(seq 100); do
    grep -qs python /proc/[0-9]*/comm || exit $status
    sleep 0.1
done
echo "timed out waiting for the ranks to end" >&2
exit 1

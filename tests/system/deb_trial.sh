# Installs ./baton_*.deb and uses it, for test_install.py, in namespaces of its own. The system's
# folders are covered with scratch layers, so the machine is left as it was.
set -eux
[ $$ = 1 ]
mkdir layers
mount -t tmpfs none layers
for folder in usr etc var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay none -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work /$folder
done
mount -t tmpfs none /run
ip link set lo up
rm -rf /etc/baton /var/lib/baton

dpkg --no-triggers -i baton_*.deb >&2
# What the program loads by name must be among the dependencies.
loaded=$(grep -aoE 'lib(gnutls|microhttpd)\.so\.[0-9]+' /usr/bin/baton | sort -u | sed 's/\.so\.//')
[ "$(wc -w <<<"$loaded")" = 2 ]
for package in $loaded; do dpkg-query -W -f '${Depends}' baton | grep -qw "$package"; done
man -w baton baton-lock >&2

unit=/usr/lib/systemd/system/baton.service
[ -z "$(systemd-analyze verify $unit 2>&1 | grep baton)" ]
systemd-analyze security --offline=yes --threshold=20 $unit >&2
[ "$(systemctl is-enabled baton)" = disabled ]

# As systemd would start it.
install -d -o baton /var/lib/baton /run/baton
service="setpriv --reuid baton --regid baton --clear-groups $(sed -n 's/^ExecStart=//p' $unit)"
timeout 20 $service && status=0 || status=$?
grep -qx "RestartPreventExitStatus=$status" $unit

baton keygen key >&2
install -g baton -m 640 key /etc/baton/key
sed -i 's/^#\(name\|key\) /\1 /; s/^#node = a=.*/node = a=127.0.0.1:7420/' /etc/baton/baton.conf
sed -i 's/^#key /key /' /etc/baton/client.conf
$service &
baton status --wait --timeout 20s >&2
cc /usr/share/doc/baton/examples/c/lock.c $(pkg-config --cflags --libs baton) -o lock
baton lock outer ./lock x 1
kill $!
wait $!

dpkg --no-triggers -i baton_*.deb >&2
grep -qx 'name = a' /etc/baton/baton.conf
dpkg --no-triggers --purge baton >&2
[ ! -e /usr/bin/baton ]
[ "$(ls /etc/baton)" = key ]
[ -s /var/lib/baton/state ]

# shellcheck shell=sh disable=SC2154
# Sourced by ./release, which sets $version and the folders $work, $source and $out. Each function makes one thing.

# pack ARCHIVE FOLDER NAME
pack() {
  tar --create --directory="$2" --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 \
    --numeric-owner --mode=u=rwX,go=rX --use-compress-program='gzip --no-name' --file="$1" "$3"
}

mirror() {
  # shellcheck disable=SC2016 # It is apt's variable.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1
}

# Helm and dpkg each want the version in a file of their own, so the copy gets it there.
copy_source() {
  tar --create --file="$work/source.tar" --anchored --exclude=./.git --exclude='./build' --exclude='./build-*' \
    --exclude='./obj-*' --exclude=./dist --mode=u=rwX,go=rX .
  tar --extract --no-same-owner --file="$work/source.tar" --directory="$source"
  echo "$version" >"$source/deploy/helm/rocport/VERSION"
  sed -i "/^# .*VERSION/d; s/^version: .*/version: $version\nappVersion: $version/" "$source/deploy/helm/rocport/Chart.yaml"
  sed -i "1s/(.*)/($version)/; s/\* .*/* Release $version./; s/>  .*/>  $(date -R --date="@$SOURCE_DATE_EPOCH")/" \
    "$source/debian/changelog"
}

# Debian's flags stay out, so that the programs are the ones that the tests ran. The project's own harden as much.
make_debs() {
  (cd "$source" && DEB_BUILD_OPTIONS=noautodbgsym DEB_CPPFLAGS_SET='' DEB_CXXFLAGS_SET='' \
    EXTRA_CMAKE_FLAGS='-DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DROCPORT_BUNDLE=ON' dpkg-buildpackage --build=binary --no-sign)
  mv "$work"/*.deb "$out"
  # The rest comes from the same build, with the units below the prefix.
  cmake -S "$source" -B "$source/obj-x86_64-linux-gnu" -DROCPORT_SYSTEM_LIBDIR=lib --log-level=WARNING
}

list_libraries() {
  "$source/deploy/release/list-libraries" licences >"$out/bundled-libraries.txt"
}

# install_package BUILD PACKAGE ROOT PREFIX
install_package() {
  DESTDIR=$3 cmake --install "$1" --component "$2" --prefix "$4" --strip >/dev/null
  [ "$2" = rocport ] || return 0
  install -D -m 644 -t "$3$4/share/doc/rocport" "$source/LICENSE" "$out/bundled-libraries.txt"
}

# make_tarball BUILD ARCHITECTURE PACKAGE...
make_tarball() {
  from=$1 name=rocport-$version-linux-$2
  shift 2
  top=$work/$name
  mkdir -p "$top/files"
  for package; do
    install_package "$from" "$package" "$work/$name-$package" /usr/local
    cp -R "$work/$name-$package/usr/local/." "$top"
    find "$work/$name-$package/usr/local" -type f -printf '%P\n' | sort >"$top/files/$package"
  done
  install "$source/deploy/release/install" "$top"
  install "$source/deploy/release/uninstall" "$top/share/rocport"
  echo share/rocport/uninstall >>"$top/files/rocport"
  pack "$out/$name.tar.gz" "$work" "$name"
}

make_rpms() {
  for package in rocport rocport-agent rocport-kubernetes; do
    install_package "$source/obj-x86_64-linux-gnu" "$package" "$work/rpm/root" /usr
  done
  rpmbuild -bb --quiet --buildroot="$work/rpm/root" --define "_topdir $work/rpm" --define "rocport_version $version" \
    "$source/deploy/release/rocport.spec"
  mv "$work"/rpm/RPMS/*/*.rpm "$out"
}

make_chart() {
  pack "$out/rocport-$version.tgz" "$source/deploy/helm" rocport
}

# On Debian 13, since rocport-burn loads the host's ROCm, and a ROCm for a recent system needs a recent C library.
make_image() {
  SUITE=trixie "$source/deploy/image/build" "$out"/rocport_*.deb "$out"/rocport-kubernetes_*.deb \
    "$out/rocport-$version-image.tar" "$(mirror)"
}

# arm64's libraries are only unpacked, so that this machine's dpkg need not learn another architecture.
build_for_arm64() {
  libraries=$(grep -e -dev -e -headers "$source/tools/packages/build.txt" | grep -Ev 'grpc|protobuf|curl' | paste -sd,)
  mmdebstrap --quiet --variant=extract --arch=arm64 --include="$libraries" bookworm "$work/arm64" "$(mirror)"
  # Absolute links would lead to this machine's libraries.
  find "$work/arm64" -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$work/arm64" {} \;
  ARM64_ROOT=$work/arm64 cmake -S "$source" -B "$source/obj-aarch64-linux-gnu" -G Ninja --log-level=WARNING \
    --toolchain "$source/deploy/release/arm64.cmake" -DBUILD_TESTING=OFF -DROCPORT_KUBERNETES=OFF -DROCPORT_BUNDLE=ON \
    -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  cmake --build "$source/obj-aarch64-linux-gnu" --parallel "$(nproc)" --target rocport rocport-runtime rocport-hook
}

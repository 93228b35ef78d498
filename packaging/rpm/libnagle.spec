%global _lto_cflags %{nil}

Name:           libnagle
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Apply a TCP policy to unmodified programs
License:        MIT
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  cmake gcc-c++ gawk ninja-build
BuildRequires:  cmake(CLI11) cmake(fmt) cmake(nlohmann_json) pkgconfig(libmnl)

%description
libnagle.so is a preloadable library that sets Nagle's algorithm, packet
marking, buffers, congestion control, pacing and the joining of small writes
for programs such as ssh, rsync and borg. The nagle command runs a program
under a policy, and measures whether that helped.

%prep
%setup -q

# Plain cmake, since each distribution has macros of its own for it.
%build
export CXXFLAGS="${CXXFLAGS:-%{optflags}}" LDFLAGS="${LDFLAGS:-%{?build_ldflags}}"
cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF \
  -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_libdir}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build

# modules-load.d takes effect at the next boot. A container cannot load the module, which is no reason to fail.
%post
modprobe --quiet tcp_bbr 2>/dev/null || :

# Disabling the template disables each of its instances. An upgrade leaves them enabled.
%preun
if [ "$1" -eq 0 ]; then
  systemctl stop 'nagle@*.service' 2>/dev/null || :
  systemctl --quiet disable nagle@.service 2>/dev/null || :
fi

%files
%license LICENSE
%{_bindir}/nagle*
%{_libdir}/libnagle.so
%{_libdir}/nagle-filter
%{_prefix}/lib/modules-load.d/libnagle.conf
%{_prefix}/lib/systemd/system/nagle@.service
%{_mandir}/man?/*nagle*
%doc %{_datadir}/doc/libnagle
%{_datadir}/bash-completion
%{_datadir}/fish
%{_datadir}/zsh

%changelog
* @DAY@ @MAINTAINER@ - @VERSION@-1
- Package libnagle @VERSION@.
